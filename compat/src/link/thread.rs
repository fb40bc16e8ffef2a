//! The thread on which one client, or one mock cluster, does all its I/O.

use std::io;
use std::thread::{self, JoinHandle};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

/// Dropping it ends every task on it, and closes their sockets.
pub(crate) struct IoThread {
    runtime: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

crate::unwind_safe!(IoThread);

impl IoThread {
    pub(crate) fn start() -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let (tell, told) = std::sync::mpsc::sync_channel(1);
        // A runtime may not be dropped inside another, so this one never belongs to the caller's thread.
        let thread = thread::Builder::new().name("kafka-txn".into()).spawn(move || {
            let built = Builder::new_current_thread().enable_all().build();
            let Ok(runtime) = built.map_err(|error| tell.send(Err(error))) else { return };
            let _ = tell.send(Ok(runtime.handle().clone()));
            let _ = runtime.block_on(stopped);
            // Nobody should wait for a name lookup that hangs.
            runtime.shutdown_background();
        })?;
        Ok(Self { runtime: told.recv().map_err(io::Error::other)??, running: Some((stop, thread)) })
    }

    pub(crate) fn runtime(&self) -> &Handle {
        &self.runtime
    }

    /// Blocks on work that waits for no peer.
    pub(crate) fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> io::Result<T> {
        let (tell, told) = std::sync::mpsc::sync_channel(1);
        self.runtime.spawn(async move { tell.send(work.await).is_ok() });
        told.recv().map_err(io::Error::other)
    }
}

impl Drop for IoThread {
    fn drop(&mut self) {
        let Some((stop, thread)) = self.running.take() else { return };
        drop(stop);
        // A callback on the thread itself may have held the client's last owner.
        if thread.thread().id() != thread::current().id() {
            let _ = thread.join();
        }
    }
}

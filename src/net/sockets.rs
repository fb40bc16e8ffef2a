//! Moving bytes between the protocol's connections and their streams.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::BufMut;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::time::Instant;

use super::Dialer;
use super::connector::Stream;
use super::watch::Watch;
use crate::address::Address;
use crate::error::Error;
use crate::lean::VecMap;
use crate::protocol::connection::Connection;
use crate::protocol::login::Found;
use crate::protocol::routing::{Lane, Links};

const SLICES_PER_WRITE: usize = 256;

pub(crate) struct Sockets {
    dialer: Arc<Dialer>,
    sockets: VecMap<(Address, Lane), Socket>,
    watch: Option<Watch>,
}

enum Socket {
    Dialling(BoxFuture<'static, Result<Box<dyn Stream>, Error>>),
    Open {
        stream: Box<dyn Stream>,
        unflushed: bool,
        errand: Option<BoxFuture<'static, Result<Found, Error>>>,
    },
}

impl Sockets {
    pub(crate) fn new(dialer: Arc<Dialer>) -> Self {
        Self { watch: dialer.observer.clone().map(Watch::new), dialer, sockets: VecMap::new() }
    }

    /// Does all I/O that can be done now. Returns whether the protocol has something new to look at.
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>, links: &mut Links) -> bool {
        self.sockets.retain(|key, _| links.is_connected(key));
        let mut news = false;
        for (key, link) in links.iter_mut() {
            let Some(connection) = link.connection_mut() else { continue };
            if std::mem::take(&mut connection.needs_stream) {
                self.sockets.insert(key.clone(), Socket::Dialling(self.dialer.clone().dial(key.0.clone())));
            }
            let Some(socket) = self.sockets.get_mut(key) else { continue };
            news |= socket.poll(cx, connection, &self.dialer).unwrap_or_else(|error| {
                link.break_off(error);
                true
            });
        }
        if let Some(watch) = &mut self.watch {
            watch.report(links);
        }
        news
    }
}

impl Socket {
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        connection: &mut Connection,
        dialer: &Dialer,
    ) -> Result<bool, Error> {
        match self {
            Self::Dialling(dialling) => {
                let Poll::Ready(stream) = dialling.as_mut().poll(cx)? else { return Ok(false) };
                *self = Self::Open { stream, unflushed: false, errand: None };
                self.poll(cx, connection, dialer)
            }
            Self::Open { stream, unflushed, errand } => {
                if let Some((wanted, keychain)) = connection.errand.take().zip(dialer.keychain.as_ref()) {
                    *errand = Some(Box::pin(keychain.clone().run(wanted)));
                }
                if let Some(Poll::Ready(found)) = errand.as_mut().map(|errand| errand.as_mut().poll(cx)) {
                    *errand = None;
                    return connection.handle_found(Instant::now().into_std(), found?).map(|()| true);
                }
                let was_congested = connection.is_congested();
                // Reading comes first: a request written to a stream that is already closed would be in doubt.
                match read(cx, stream, connection) {
                    Ok(false) => write(cx, stream, unflushed, connection)
                        .map(|()| was_congested && !connection.is_congested()),
                    news => news,
                }
                .map_err(|error| stream_failure(&error, connection))
            }
        }
    }
}

fn stream_failure(error: &io::Error, connection: &Connection) -> Error {
    #[cfg(feature = "tls")]
    if let Some(refusal) = super::tls::diagnose(error).filter(|_| connection.broker().is_none()) {
        return refusal;
    }
    // For this kind, the text from rustls is a link to its manual.
    let is_end = error.kind() == io::ErrorKind::UnexpectedEof;
    connection.hung_up().explained(Some(&if is_end { error.kind().to_string() } else { error.to_string() }))
}

fn read(cx: &mut Context<'_>, stream: &mut Box<dyn Stream>, connection: &mut Connection) -> io::Result<bool> {
    loop {
        let mut space = connection.input.space();
        // A whole frame is waiting to be taken. Reading into no space would look like the stream's end.
        if !space.has_remaining_mut() {
            return Ok(true);
        }
        let Poll::Ready(count) = pin!(stream.read_buf(&mut space)).poll(cx) else {
            return Ok(false);
        };
        if count? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        connection.moved(Instant::now().into_std());
        if !connection.is_inside_large_reply() {
            return Ok(true);
        }
    }
}

fn write(
    cx: &mut Context<'_>,
    stream: &mut Box<dyn Stream>,
    unflushed: &mut bool,
    connection: &mut Connection,
) -> io::Result<()> {
    let (is_oldest, before) = (connection.is_writing_oldest(), connection.output.written());
    let output = &mut connection.output;
    while output.written() < output.queued() {
        let mut slices = [IoSlice::new(&[]); SLICES_PER_WRITE];
        let filled = output.slices(&mut slices);
        match Pin::new(&mut *stream).poll_write_vectored(cx, &slices[..filled])? {
            Poll::Ready(0) => return Err(io::ErrorKind::WriteZero.into()),
            Poll::Ready(count) => output.advance(count),
            Poll::Pending => break,
        }
        *unflushed = true;
    }
    if output.written() > before {
        let now = Instant::now().into_std();
        connection.wrote(now, before);
        if is_oldest {
            connection.moved(now);
        }
    }
    if *unflushed {
        *unflushed = Pin::new(stream).poll_flush(cx)?.is_pending();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::task::Waker;
    use std::time::Instant;

    use super::*;
    use crate::config::ClientSettings;
    use crate::net::Connector;
    use crate::protocol::Tick;
    use crate::protocol::routing::{ClusterView, Router};

    /// Sends a frame of 60,000 bytes, and never hangs up.
    struct LargeReply;

    impl Connector for LargeReply {
        type Stream = Box<dyn Stream>;

        async fn connect(&self, _: &Address) -> io::Result<Self::Stream> {
            let reply = AsyncReadExt::chain(io::Cursor::new(60_000u32.to_be_bytes()), tokio::io::repeat(0));
            Ok(Box::new(tokio::io::join(reply, tokio::io::sink())))
        }
    }

    #[test]
    fn a_large_reply_that_waits_to_be_taken_is_not_the_end_of_the_stream() {
        let (mut tick, address) = (Tick::new(Instant::now()), Address::new("broker.invalid", 1));
        let mut cluster = ClusterView::default();
        cluster.brokers.insert(0, address.clone());
        let mut router = Router::new(tick.now(), ClientSettings::default(), cluster, false, 0);
        let (mut sockets, cx) =
            (Sockets::new(Dialer::new(Arc::new(LargeReply)).into()), &mut Context::from_waker(Waker::noop()));
        router.reach(&mut tick, 0, Lane::Held);
        router.send(&mut tick);
        // The first reads the whole reply, and the others find no room.
        for _ in 0..3 {
            assert!(sockets.poll(cx, &mut router.links));
        }
        assert!(router.links.is_connected(&(address, Lane::Held)));
    }
}

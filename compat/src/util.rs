//! Timeouts, clocks, delivery opaques and async runtimes.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// The release of librdkafka whose behaviour this crate follows, as `0xMMmmrr..` and as text.
pub fn get_rdkafka_version() -> (i32, String) {
    (0x0210_00ff, "2.16.0".to_owned())
}

/// How long a call may wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timeout {
    /// At most this long.
    After(Duration),
    /// For as long as it takes.
    Never,
}

/// Stops at zero. Taking `Never` away leaves no time.
impl std::ops::SubAssign for Timeout {
    fn sub_assign(&mut self, other: Self) {
        *self = match (*self, other) {
            (Self::After(left), Self::After(right)) => Self::After(left.saturating_sub(right)),
            (Self::Never, Self::After(_)) => Self::Never,
            (_, Self::Never) => Self::After(Duration::ZERO),
        };
    }
}

impl From<Duration> for Timeout {
    fn from(limit: Duration) -> Self {
        Self::After(limit)
    }
}

impl From<Option<Duration>> for Timeout {
    fn from(limit: Option<Duration>) -> Self {
        limit.map_or(Self::Never, Self::After)
    }
}

/// The end of a [`Timeout`] that has begun.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline(Option<Instant>);

impl Deadline {
    pub(crate) fn after(timeout: impl Into<Timeout>) -> Self {
        match timeout.into() {
            Timeout::After(limit) => Self(Instant::now().checked_add(limit)),
            Timeout::Never => Self(None),
        }
    }

    pub(crate) fn instant(self) -> Option<Instant> {
        self.0
    }

    pub(crate) fn left(self) -> Duration {
        self.0.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()))
    }

    pub(crate) fn has_passed(self) -> bool {
        self.left().is_zero()
    }
}

/// Milliseconds since the Unix epoch, or 0 for a time before it.
pub fn millis_to_epoch(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

/// The present time in milliseconds since the Unix epoch.
pub fn current_time_millis() -> i64 {
    millis_to_epoch(SystemTime::now())
}

/// A value that travels with a record to its [delivery callback](crate::producer::ProducerContext::delivery).
///
/// It never becomes a pointer here, so there is nothing to implement.
pub trait IntoOpaque: Send + Sync + Sized {}

impl IntoOpaque for () {}
impl IntoOpaque for usize {}
impl<T: Send + Sync> IntoOpaque for Box<T> {}
impl<T: Send + Sync> IntoOpaque for Arc<T> {}

/// An async runtime, as rust-rdkafka's types name one. The clients here have their own timers and tasks, so they
/// work whichever is named.
pub trait AsyncRuntime: Send + Sync + 'static {
    /// The future of [`delay_for`](Self::delay_for).
    type Delay: Future<Output = ()> + Send;

    /// Runs `task` in the background.
    fn spawn<T>(task: T)
    where
        T: Future<Output = ()> + Send + 'static;

    /// A future that is ready after `duration`.
    fn delay_for(duration: Duration) -> Self::Delay;
}

/// The runtime of a type that names none.
#[cfg(feature = "tokio")]
pub type DefaultRuntime = TokioRuntime;
/// The runtime of a type that names none.
#[cfg(all(feature = "naive-runtime", not(feature = "tokio")))]
pub type DefaultRuntime = NaiveRuntime;
/// Without the features `tokio` and `naive-runtime`, a program names its own runtime.
#[cfg(not(any(feature = "naive-runtime", feature = "tokio")))]
pub type DefaultRuntime = ();

/// The tokio runtime on which it is used.
#[cfg(feature = "tokio")]
#[derive(Debug)]
pub struct TokioRuntime;

#[cfg(feature = "tokio")]
impl AsyncRuntime for TokioRuntime {
    type Delay = tokio::time::Sleep;

    fn spawn<T>(task: T)
    where
        T: Future<Output = ()> + Send + 'static,
    {
        drop(tokio::spawn(task));
    }

    fn delay_for(duration: Duration) -> Self::Delay {
        tokio::time::sleep(duration)
    }
}

/// A thread for each task and each delay.
#[cfg(feature = "naive-runtime")]
#[derive(Debug)]
pub struct NaiveRuntime;

#[cfg(feature = "naive-runtime")]
mod naive {
    use futures_channel::oneshot::{self, Canceled, Receiver};
    use futures_util::future::{FutureExt, Map};

    use super::{AsyncRuntime, Duration, NaiveRuntime};

    impl AsyncRuntime for NaiveRuntime {
        type Delay = Map<Receiver<()>, fn(Result<(), Canceled>)>;

        fn spawn<T>(task: T)
        where
            T: Future<Output = ()> + Send + 'static,
        {
            std::thread::spawn(move || futures_executor::block_on(task));
        }

        fn delay_for(duration: Duration) -> Self::Delay {
            let (held, released) = oneshot::channel();
            std::thread::spawn(move || (std::thread::sleep(duration), held));
            released.map(drop)
        }
    }
}

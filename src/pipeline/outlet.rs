//! How a record's output leaves its worker.

use super::outputs::{Buffer, Mark};
use crate::error::{Error, Undelivered};
use crate::producer::{Producer, Scope, Topic};
use crate::transaction::Writer;

/// It lasts until the next checkpoint.
#[derive(Debug)]
pub(super) enum Outlet {
    Transaction(Writer),
    Producer(Producer, Scope),
    /// The output stays in its buffer, and the sink gets it at the checkpoint.
    Staged,
}

/// A handle for each of a buffer's destinations that has been written to.
pub(super) type Handles = Vec<Option<Topic>>;

impl Outlet {
    /// Sends what is in `buffer`, as far as that takes no wait. Returns where [`Self::drain`] must go on.
    #[inline]
    pub(super) fn drain_at_once(&self, buffer: &mut Buffer, handles: &mut Handles) -> Option<usize> {
        let writer = match self {
            Self::Transaction(writer) => writer,
            Self::Producer(..) => return Some(0),
            Self::Staged => return None,
        };
        for (index, output) in buffer.since(Mark::default()).enumerate() {
            let Some(Some(topic)) = handles.get(output.destination_number()) else { return Some(index) };
            // A refusal has doomed the transaction, so `drain` gets it too.
            if writer.try_send(topic, output.to_record()).is_err() {
                return Some(index);
            }
        }
        empty(buffer, handles);
        None
    }

    /// Sends what is in `buffer` from `index` on. After an error the next checkpoint fails too, since the
    /// transaction is doomed or the scope has counted it, with the outputs that were to follow.
    pub(super) async fn drain(
        &mut self,
        buffer: &mut Buffer,
        mut index: usize,
        handles: &mut Handles,
    ) -> Result<(), Error> {
        let mut result = Ok(());
        while let Some(output) = buffer.get(index) {
            index += 1;
            let (number, record) = (output.destination_number(), output.to_record());
            let sent = match (handles.get(number), &mut *self) {
                (Some(Some(topic)), Self::Transaction(writer)) => writer.send(topic, record).await.map(drop),
                (Some(Some(topic)), Self::Producer(_, scope)) => scope.send(topic, record).await,
                _ => Box::pin(self.send_by_name(output, handles)).await,
            };
            if let Err(error) = sent {
                if let Self::Producer(_, scope) = self {
                    scope.count_refused(&error, (buffer.mark().entries - index) as u64);
                }
                result = Err(error);
                break;
            }
        }
        empty(buffer, handles);
        result
    }

    async fn send_by_name(
        &mut self,
        output: super::outputs::Output<'_>,
        handles: &mut Handles,
    ) -> Result<(), Error> {
        let (name, number) = (output.destination(), output.destination_number());
        let topic = match self {
            Self::Transaction(writer) => {
                writer.send(name, output.to_record()).await?;
                writer.topic(name).await
            }
            Self::Producer(producer, scope) => {
                scope.send(name, output.to_record()).await?;
                producer.topic(name).await
            }
            Self::Staged => return Ok(()),
        };
        handles.resize_with(handles.len().max(number + 1), || None);
        handles[number] = topic.ok();
        Ok(())
    }

    /// Waits for what was sent outside a transaction.
    pub(super) async fn finish(self) -> Result<(), Undelivered> {
        if let Self::Producer(_, scope) = self { scope.finish().await } else { Ok(()) }
    }
}

#[inline]
fn empty(buffer: &mut Buffer, handles: &mut Handles) {
    if buffer.clear() {
        handles.clear();
    }
}

//! Sits between the client and its sockets, where it changes what the client says and hears.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::{ApiKey, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, decode_request_header_from_buffer};
use kafka_txn::{Address, Connector, TcpConnector};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::net::TcpStream;
use tokio::sync::mpsc;

use crate::defect::Defect;
use crate::messages;

const MAX_FRAME: u32 = 64 << 20;
const MAX_IN_FLIGHT: usize = 64;

#[derive(Clone)]
pub(crate) struct Wire {
    defects: Arc<[Defect]>,
    seen: Arc<Mutex<Seen>>,
}

/// What went by on any connection, for the defects that are a wrong reaction to it.
#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) commit_attempts: usize,
    pub(crate) unanswered_produce: bool,
    pub(crate) refused_init: bool,
    pub(crate) failed_fetch: bool,
    /// The epoch that goes on the wire, although the client believes that it has a later one.
    pub(crate) kept_epoch: Option<i16>,
    /// The base offset of a batch that is passed over.
    pub(crate) skipped: Option<i64>,
}

/// A request. Its messages are read and written at its version.
pub(crate) struct Call {
    pub(crate) api: ApiKey,
    pub(crate) body: Bytes,
    header: RequestHeader,
}

impl Call {
    pub(crate) fn read<M: Decodable>(&self, body: &Bytes) -> Option<M> {
        M::decode(&mut body.clone(), self.header.request_api_version).ok()
    }

    pub(crate) fn write(&self, message: &impl Encodable) -> Option<Bytes> {
        let mut body = BytesMut::new();
        message.encode(&mut body, self.header.request_api_version).ok().map(|()| body.freeze())
    }

    pub(crate) fn edit<M: Decodable + Encodable>(
        &self,
        body: &Bytes,
        edit: impl FnOnce(&mut M),
    ) -> Option<Bytes> {
        let mut message = self.read(body)?;
        edit(&mut message);
        self.write(&message)
    }
}

impl Wire {
    pub(crate) fn new(defects: Vec<Defect>) -> Self {
        Self { defects: defects.into(), seen: Arc::default() }
    }

    pub(crate) fn has(&self, defect: Defect) -> bool {
        self.defects.contains(&defect)
    }

    pub(crate) fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` ends the connection.
    async fn relay(self, client: DuplexStream, mut broker: TcpStream) -> Option<()> {
        let ((mut from_client, mut to_client), (mut from_broker, mut to_broker)) =
            (tokio::io::split(client), broker.split());
        let (asked, mut awaited) = mpsc::channel(MAX_IN_FLIGHT);
        let requests = async {
            loop {
                let mut body = read_frame(&mut from_client).await?;
                let header = decode_request_header_from_buffer(&mut body).ok()?;
                let mut call = Call { api: ApiKey::try_from(header.request_api_key).ok()?, body, header };
                call.body = messages::request(&self, &call).unwrap_or(call.body);
                let made_up = messages::instead_of_asking(&self, &call);
                if made_up.is_none() {
                    let version = call.api.request_header_version(call.header.request_api_version);
                    // A broker that has gone shows when its reply is read.
                    write_frame(&mut to_broker, &call.header, version, &call.body).await;
                }
                asked.send((call, made_up)).await.ok()?;
            }
        };
        let replies = async {
            loop {
                let (call, made_up): (Call, Option<Bytes>) = awaited.recv().await?;
                let version = call.api.response_header_version(call.header.request_api_version);
                let (body, is_last) = match made_up {
                    Some(body) => (body, false),
                    None => match read_frame(&mut from_broker).await {
                        Some(mut body) => {
                            ResponseHeader::decode(&mut body, version).ok()?;
                            (messages::reply(&self, &call, &body).unwrap_or(body), false)
                        }
                        None => (messages::instead_of_silence(&self, &call)?, true),
                    },
                };
                let header = ResponseHeader::default().with_correlation_id(call.header.correlation_id);
                write_frame(&mut to_client, &header, version, &body).await.filter(|()| !is_last)?;
            }
        };
        tokio::select! {
            ended = requests => ended,
            ended = replies => ended,
        }
    }
}

impl Connector for Wire {
    type Stream = DuplexStream;

    async fn connect(&self, address: &Address) -> io::Result<DuplexStream> {
        let (broker, (ours, clients)) =
            (TcpConnector::default().connect(address).await?, tokio::io::duplex(1 << 16));
        tokio::spawn(self.clone().relay(ours, broker));
        Ok(clients)
    }
}

async fn read_frame(stream: &mut (impl AsyncRead + Unpin)) -> Option<Bytes> {
    let mut frame = vec![0; stream.read_u32().await.ok().filter(|size| *size <= MAX_FRAME)? as usize];
    stream.read_exact(&mut frame).await.ok().map(|_| frame.into())
}

async fn write_frame(
    stream: &mut (impl AsyncWrite + Unpin),
    header: &impl Encodable,
    header_version: i16,
    body: &[u8],
) -> Option<()> {
    let mut head = Vec::new();
    header.encode(&mut head, header_version).ok()?;
    let size = u32::try_from(head.len() + body.len()).ok()?;
    stream.write_all(&[&size.to_be_bytes(), &head[..], body].concat()).await.ok()
}

//! Turns the in-process cluster into a broken one, by editing what it is asked and what it answers.

use std::io;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, Request};
use kafka_txn::testing::Cluster;
use kafka_txn::{Address, Connector};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};

/// The bodies of a request and, once the cluster has answered, of its reply.
pub(super) struct Passing {
    pub(super) key: i16,
    version: i16,
    request: Bytes,
    pub(super) reply: Option<Bytes>,
}

/// Sees each exchange twice: before the cluster does, and after.
type Hook = Box<dyn FnMut(&mut Passing, &Cluster) + Send>;

#[derive(Default)]
pub(super) struct Breakage(Vec<Hook>);

impl Breakage {
    pub(super) fn new(hook: impl FnMut(&mut Passing, &Cluster) + Send + 'static) -> Self {
        Self(vec![Box::new(hook)])
    }

    pub(super) fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }
}

pub(super) fn requests<R: Request>(mut edit: impl FnMut(&mut R) + Send + 'static) -> Breakage {
    Breakage::new(move |passing, _| {
        if passing.key == R::KEY && passing.reply.is_none() {
            let mut request = R::decode(&mut passing.request, passing.version).unwrap();
            edit(&mut request);
            passing.request = encode(&request, passing.version);
        }
    })
}

pub(super) fn replies<R: Request>(mut edit: impl FnMut(&R, &mut R::Response) + Send + 'static) -> Breakage {
    Breakage::new(move |passing, _| {
        if let Some(body) = passing.reply.as_mut().filter(|_| passing.key == R::KEY) {
            let request = R::decode(&mut passing.request.clone(), passing.version).unwrap();
            let mut reply = R::Response::decode(body, passing.version).unwrap();
            edit(&request, &mut reply);
            *body = encode(&reply, passing.version);
        }
    })
}

/// Works the cluster's controls ahead of each request of one API.
pub(super) fn before(api: ApiKey, act: fn(&Cluster)) -> Breakage {
    Breakage::new(move |passing, cluster| {
        if passing.key == api as i16 && passing.reply.is_none() {
            act(cluster);
        }
    })
}

fn encode(message: &impl Encodable, version: i16) -> Bytes {
    let mut bytes = Vec::new();
    message.encode(&mut bytes, version).unwrap();
    bytes.into()
}

#[derive(Clone)]
pub(super) struct Tamper {
    cluster: Arc<Cluster>,
    breakage: Arc<Mutex<Breakage>>,
}

impl Tamper {
    pub(super) fn new(cluster: &Arc<Cluster>, breakage: Breakage) -> Self {
        Self { cluster: cluster.clone(), breakage: Arc::new(Mutex::new(breakage)) }
    }

    pub(super) fn set(&self, breakage: Breakage) {
        *self.breakage.lock().unwrap() = breakage;
    }

    fn show(&self, passing: &mut Passing) {
        self.breakage.lock().unwrap().0.iter_mut().for_each(|hook| hook(passing, &self.cluster));
    }

    async fn relay(
        self,
        mut client: DuplexStream,
        mut broker: impl AsyncRead + AsyncWrite + Unpin,
    ) -> io::Result<()> {
        loop {
            let mut request = read(&mut client).await?;
            let [key, version] = [0, 2].map(|at| i16::from_be_bytes([request[at], request[at + 1]]));
            let api = ApiKey::try_from(key).unwrap();
            let header_version = api.request_header_version(version);
            let header = RequestHeader::decode(&mut request, header_version).unwrap();
            let mut passing = Passing { key, version, request, reply: None };
            self.show(&mut passing);
            write(&mut broker, &encode(&header, header_version), &passing.request).await?;

            let (mut reply, header_version) =
                (read(&mut broker).await?, api.response_header_version(version));
            let header = ResponseHeader::decode(&mut reply, header_version).unwrap();
            passing.reply = Some(reply);
            self.show(&mut passing);
            // A hook that takes the reply makes the broker hang.
            let Some(reply) = passing.reply else { return std::future::pending().await };
            write(&mut client, &encode(&header, header_version), &reply).await?;
        }
    }
}

impl Connector for Tamper {
    type Stream = DuplexStream;

    async fn connect(&self, address: &Address) -> io::Result<DuplexStream> {
        let broker = self.cluster.connector().connect(address).await?;
        let (near, far) = tokio::io::duplex(1 << 16);
        tokio::spawn(self.clone().relay(far, broker));
        Ok(near)
    }
}

async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Bytes> {
    let mut frame = vec![0; stream.read_u32().await? as usize];
    stream.read_exact(&mut frame).await?;
    Ok(frame.into())
}

async fn write(stream: &mut (impl AsyncWrite + Unpin), header: &[u8], body: &[u8]) -> io::Result<()> {
    let size = (header.len() + body.len()) as u32;
    stream.write_all(&[&size.to_be_bytes(), header, body].concat()).await
}

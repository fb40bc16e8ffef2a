//! Encodes records into v2 batches and writes Produce requests, five in flight. Any error is fatal.

use std::io::Write;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use common::{Args, BATCH_BYTES};

use crate::wire::{Api, Out, Socket, put_varint};

const HEADER: usize = 61;
const COORDINATOR_LOADING: i16 = 14;
const CONCURRENT_TRANSACTIONS: i16 = 51;

#[derive(Default)]
struct Slot {
    batch: Vec<u8>,
    count: usize,
    sequence: i32,
}

pub struct Writer {
    socket: Socket,
    topic: String,
    /// Empty outside transactions.
    id: String,
    version2: bool,
    producer: (i64, i16),
    /// The number of the partition that `slots` starts with. Zero in transactions.
    first: usize,
    slots: Vec<Slot>,
    limit: usize,
    codec: i16,
    packed: Vec<u8>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    in_flight: usize,
}

pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

#[inline]
fn murmur2(key: &[u8]) -> u32 {
    const M: u32 = 0x5bd1e995;
    let mut h = 0x9747b28c ^ key.len() as u32;
    // Keys are a whole number of words.
    for word in key.as_chunks().0 {
        let k = u32::from_le_bytes(*word).wrapping_mul(M);
        h = h.wrapping_mul(M) ^ (k ^ k >> 24).wrapping_mul(M);
    }
    h = (h ^ h >> 13).wrapping_mul(M);
    (h ^ h >> 15) & 0x7fffffff
}

impl Writer {
    pub fn new(args: &Args, topic: &str, id: &str) -> Self {
        let mut socket = Socket::connect(args.text("bootstrap"));
        let name = if id.is_empty() { Out::default().none() } else { Out::default().text(id) };
        let init = name.i32(60_000).i64(-1).i16(-1);
        let producer = loop {
            let mut reply = socket.call(Api::InitProducerId, 4, &init);
            match reply.skip(4).i16() {
                0 => break (reply.i64(), reply.i16()),
                COORDINATOR_LOADING => std::thread::sleep(Duration::from_millis(50)),
                code => panic!("InitProducerId: {code}"),
            }
        };
        let partitions = args.number("partitions");
        let codec =
            ["none", "", "", "lz4", "zstd"].iter().position(|&c| c == args.text("codec")).unwrap() as i16;
        Self {
            socket,
            topic: topic.into(),
            id: id.into(),
            version2: args.number("txn-version") == 2,
            producer,
            first: args.number("first-partition"),
            slots: (0..partitions).map(|_| Slot { batch: vec![0; HEADER], ..Slot::default() }).collect(),
            // Small enough that the open batches stay in cache, large enough to amortise a request.
            limit: (6 * BATCH_BYTES / partitions).clamp(32 << 10, BATCH_BYTES),
            codec,
            packed: Vec::new(),
            zstd: (codec == 4).then(|| zstd::bulk::Compressor::new(args.zstd_level().unwrap_or(3)).unwrap()),
            in_flight: 0,
        }
    }

    #[inline]
    pub fn send(&mut self, key: &[u8], value: &[u8]) {
        self.send_to((murmur2(key) % self.slots.len() as u32) as usize, key, value);
    }

    #[inline]
    pub fn send_to(&mut self, partition: usize, key: &[u8], value: &[u8]) {
        if self.slots[partition].batch.len() + key.len() + value.len() + 16 > self.limit {
            self.write(&[partition]);
        }
        let Slot { batch, count, .. } = &mut self.slots[partition];
        let width = |n: usize| ((n * 2) | 1).ilog2() as usize / 7 + 1;
        let size = 3 + width(*count) + width(key.len()) + key.len() + width(value.len()) + value.len();
        put_varint(batch, size * 2);
        batch.extend_from_slice(&[0, 0]);
        put_varint(batch, *count * 2);
        put_varint(batch, key.len() * 2);
        batch.extend_from_slice(key);
        put_varint(batch, value.len() * 2);
        batch.extend_from_slice(value);
        batch.push(0);
        *count += 1;
    }

    fn seal(&mut self, partition: usize) {
        let Slot { batch, count, sequence } = &mut self.slots[partition];
        if self.codec != 0 {
            self.packed.clear();
            if let Some(zstd) = &mut self.zstd {
                self.packed.reserve(2 * BATCH_BYTES);
                zstd.compress_to_buffer(&batch[HEADER..], &mut self.packed).unwrap();
            } else {
                let frame = lz4_flex::frame::FrameInfo::new().block_size(lz4_flex::frame::BlockSize::Max64KB);
                let mut lz4 = lz4_flex::frame::FrameEncoder::with_frame_info(frame, &mut self.packed);
                lz4.write_all(&batch[HEADER..]).unwrap();
                lz4.finish().unwrap();
            }
            batch.truncate(HEADER);
            batch.extend_from_slice(&self.packed);
        }
        let (now, records) = (now_ms(), std::mem::take(count) as i32);
        let attributes = self.codec | if self.id.is_empty() { 0 } else { 0x10 };
        let header = Out::default().i64(0).i32(batch.len() as i32 - 12).i32(-1).i8(2).i32(0).i16(attributes);
        let header = header.i32(records - 1).i64(now).i64(now).i64(self.producer.0).i16(self.producer.1);
        batch[..HEADER].copy_from_slice(&header.i32(*sequence).i32(records).0);
        let crc = crc32c::crc32c(&batch[21..]);
        batch[17..21].copy_from_slice(&crc.to_be_bytes());
        *sequence += records;
    }

    fn write(&mut self, partitions: &[usize]) {
        partitions.iter().for_each(|&p| self.seal(p));
        self.await_acks(4);
        let name = if self.id.is_empty() { Out::default().none() } else { Out::default().text(&self.id) };
        let head = name.i16(-1).i32(30_000).len(1).text(&self.topic).len(partitions.len());
        let labels: Vec<_> = partitions
            .iter()
            .map(|&p| Out::default().i32((self.first + p) as i32).len(self.slots[p].batch.len()))
            .collect();
        let mut parts = vec![&head.0[..]];
        for (&p, label) in partitions.iter().zip(&labels) {
            parts.extend([&label.0[..], &self.slots[p].batch, &[0]]);
        }
        parts.push(&[0, 0]);
        self.socket.send(Api::Produce, if self.version2 { 12 } else { 11 }, &parts);
        self.in_flight += 1;
        partitions.iter().for_each(|&p| self.slots[p].batch.truncate(HEADER));
    }

    fn await_acks(&mut self, leave: usize) {
        while self.in_flight > leave {
            let mut reply = self.socket.receive();
            for _ in 0..reply.only().len() {
                assert_eq!(reply.skip(4).i16(), 0, "Produce");
                assert_eq!(reply.skip(24).len(), 0);
                reply.bytes();
                reply.tags();
            }
            self.in_flight -= 1;
        }
    }

    pub fn flush(&mut self) {
        let open: Vec<_> = (0..self.slots.len()).filter(|&p| self.slots[p].count > 0).collect();
        open.chunks(50).for_each(|partitions| self.write(partitions));
        self.await_acks(0);
    }

    fn identity(&self) -> Out {
        Out::default().text(&self.id).i64(self.producer.0).i16(self.producer.1)
    }

    /// Version 1: AddPartitionsToTxn, repeated without a pause until the last transaction is complete.
    /// Version 2: with `probe`, DescribeTransactions likewise, so that Produce never meets the broker's backoff.
    pub fn begin(&mut self, probe: bool) {
        if self.version2 {
            let describe = Out::default().len(1).text(&self.id);
            while probe && {
                let mut reply = self.socket.call(Api::DescribeTransactions, 0, &describe);
                assert_eq!((reply.skip(4).len(), reply.i16()), (1, 0));
                reply.bytes();
                reply.bytes().starts_with(b"Prepare")
            } {}
            return;
        }
        let add = self.identity().len(1).text(&self.topic).len(self.slots.len());
        let add = (0..self.slots.len()).fold(add, |add, p| add.i32(p as i32)).none();
        loop {
            let mut reply = self.socket.call(Api::AddPartitionsToTxn, 3, &add);
            reply.skip(4).only().len();
            match reply.skip(4).i16() {
                0 => return,
                code => assert_eq!(code, CONCURRENT_TRANSACTIONS),
            }
        }
    }

    /// Version 2 only, and without group membership.
    pub fn send_offsets(&mut self, topic: &str, offsets: &[i64]) {
        self.flush();
        let body = Out::default().text(&self.id).text(&self.id).i64(self.producer.0).i16(self.producer.1);
        let body = body.i32(-1).text("").none().len(1).text(topic).len(offsets.len());
        let body =
            (0..).zip(offsets).fold(body, |body, (p, &offset)| body.i32(p).i64(offset).i32(-1).none().none());
        let mut reply = self.socket.call(Api::TxnOffsetCommit, 5, &body.none());
        for _ in 0..reply.skip(4).only().len() {
            assert_eq!(reply.skip(4).i16(), 0, "TxnOffsetCommit");
            reply.tags();
        }
    }

    pub fn end(&mut self, commit: bool) {
        self.flush();
        let body = self.identity().i8(commit.into());
        let mut reply = self.socket.call(Api::EndTxn, if self.version2 { 5 } else { 4 }, &body);
        assert_eq!(reply.skip(4).i16(), 0, "EndTxn");
        if self.version2 {
            self.producer = (reply.i64(), reply.i16());
            self.slots.iter_mut().for_each(|slot| slot.sequence = 0);
        }
    }
}

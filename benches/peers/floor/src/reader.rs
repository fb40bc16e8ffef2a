//! Fetches under read_committed, checks each CRC, drops aborted batches and walks the rest.

use std::io::Read;

use common::Args;

use crate::wire::{Api, In, Out, Socket};

pub struct Reader {
    socket: Socket,
    topic: String,
    /// The number of the partition that `offsets` starts with.
    first: i32,
    pub offsets: Vec<i64>,
    /// Size of the batches read, as they lie in the log.
    pub log_bytes: usize,
    pub batches: usize,
    plain: Vec<u8>,
}

impl Reader {
    pub fn new(args: &Args) -> Self {
        let (socket, offsets) = (Socket::connect(args.text("bootstrap")), vec![0; args.number("partitions")]);
        let (topic, first) = (args.text("topic").into(), args.number("first-partition") as i32);
        Self { socket, topic, first, offsets, log_bytes: 0, batches: 0, plain: Vec::new() }
    }

    /// One Fetch. Returns whether any partition has more to read, stable yet or not.
    pub fn fetch(&mut self, mut each: impl FnMut(&[u8], &[u8])) -> bool {
        let body = Out::default().i32(-1).i32(100).i32(1).i32(50 << 20).i8(1).i32(0).i32(-1);
        let mut body = body.len(1).text(&self.topic).len(self.offsets.len());
        for (p, &offset) in (self.first..).zip(&self.offsets) {
            body = body.i32(p).i32(-1).i64(offset).i32(-1).i64(-1).i32(1 << 20).none();
        }
        let mut reply = self.socket.call(Api::Fetch, 12, &body.none().len(0).text(""));
        assert_eq!(reply.skip(4).i16(), 0);
        let mut more = false;
        for _ in 0..reply.skip(4).only().len() {
            let offset = &mut self.offsets[(reply.i32() - self.first) as usize];
            assert_eq!(reply.i16(), 0, "Fetch");
            let end = reply.i64();
            let mut aborted: Vec<_> =
                (0..reply.skip(16).len()).map(|_| (reply.i64(), reply.i64(), reply.tags())).collect();
            let mut batches = In(reply.skip(4).bytes());
            reply.tags();
            while batches.0.len() >= 12 {
                let (base, size) = (batches.i64(), batches.i32() as usize);
                if size > batches.0.len() {
                    break;
                }
                self.log_bytes += 12 + size;
                self.batches += 1;
                let mut batch = In(batches.take(size));
                assert_eq!(batch.skip(5).i32() as u32, crc32c::crc32c(batch.0));
                let attributes = batch.i16();
                *offset = base + batch.i32() as i64 + 1;
                let (producer, count) = (batch.skip(16).i64(), batch.skip(6).i32());
                let abort = aborted.iter().position(|&(id, first, ())| id == producer && first <= base);
                match (abort, attributes & 0x20 != 0) {
                    (Some(index), true) => drop(aborted.remove(index)),
                    (None, false) => walk(unpack(attributes & 7, batch.0, &mut self.plain), count, &mut each),
                    _ => {}
                }
            }
            more |= *offset < end;
        }
        more
    }
}

fn unpack<'a>(codec: i16, body: &'a [u8], plain: &'a mut Vec<u8>) -> &'a [u8] {
    plain.clear();
    match codec {
        0 => return body,
        3 => drop(lz4_flex::frame::FrameDecoder::new(body).read_to_end(plain).unwrap()),
        4 => zstd::stream::copy_decode(body, &mut *plain).unwrap(),
        _ => panic!("codec {codec}"),
    }
    plain
}

fn walk(records: &[u8], count: i32, each: &mut impl FnMut(&[u8], &[u8])) {
    let mut records = In(records);
    for _ in 0..count {
        let size = records.varint() / 2;
        let mut record = In(records.take(size));
        record.skip(1).varint();
        record.varint();
        let size = record.varint() / 2;
        let key = record.take(size);
        let size = record.varint() / 2;
        each(key, record.take(size));
    }
}

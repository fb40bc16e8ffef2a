use std::io::Write;

use bytes::BufMut;

use super::Producer;

/// A batch to produce. Its records have no key.
#[derive(Clone, Debug)]
pub struct Batch {
    /// Who writes it.
    pub producer: Producer,
    /// That of the first record.
    pub sequence: i32,
    /// The codec and the flags, as in the header.
    pub attributes: i16,
    /// One for each record.
    pub timestamps: Vec<i64>,
    /// The bytes in each record's value.
    pub value_size: usize,
}

impl Batch {
    /// Of each record, unless `timestamps` is changed.
    pub const TIMESTAMP: i64 = 1_700_000_000_000;

    /// A batch without a producer.
    pub fn plain(records: usize) -> Self {
        Self {
            producer: (-1, -1),
            sequence: -1,
            attributes: 0,
            timestamps: vec![Self::TIMESTAMP; records],
            value_size: 10,
        }
    }

    /// A batch outside any transaction.
    pub fn idempotent(producer: Producer, sequence: i32, records: usize) -> Self {
        Self { producer, sequence, ..Self::plain(records) }
    }

    /// One record of a transaction.
    pub fn transactional(producer: Producer, sequence: i32) -> Self {
        Self { attributes: 1 << 4, ..Self::idempotent(producer, sequence, 1) }
    }

    /// The batch in format 2.
    pub fn encode(&self) -> Vec<u8> {
        let count = self.timestamps.len() as i32;
        let mut bytes = vec![0; 12];
        bytes.put_i32(-1);
        bytes.put_u8(2);
        bytes.put_u32(0);
        bytes.put_i16(self.attributes);
        bytes.put_i32(count - 1);
        bytes.put_i64(self.timestamps.first().copied().unwrap_or(-1));
        bytes.put_i64(self.timestamps.iter().copied().max().unwrap_or(-1));
        bytes.put_i64(self.producer.0);
        bytes.put_i16(self.producer.1);
        bytes.put_i32(self.sequence);
        bytes.put_i32(count);
        bytes.extend(compress(self.attributes & 7, self.records()));
        Self::seal(bytes)
    }

    /// Sets the length and the checksum.
    pub fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
        let (length, crc) = (bytes.len() as u32 - 12, crc32c::crc32c(&bytes[21..]));
        bytes[8..12].copy_from_slice(&length.to_be_bytes());
        bytes[17..21].copy_from_slice(&crc.to_be_bytes());
        bytes
    }

    fn records(&self) -> Vec<u8> {
        let mut records = Vec::new();
        for (index, timestamp) in (0..).zip(&self.timestamps) {
            let mut record = vec![0];
            for number in [timestamp - self.timestamps[0], index, -1, self.value_size as i64] {
                put_varint(&mut record, number);
            }
            record.put_bytes(b'v', self.value_size);
            record.put_u8(0);
            put_varint(&mut records, record.len() as i64);
            records.extend(record);
        }
        records
    }
}

fn put_varint(bytes: &mut Vec<u8>, number: i64) {
    let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
    while zigzag >= 0x80 {
        bytes.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    bytes.push(zigzag as u8);
}

fn compress(codec: i16, records: Vec<u8>) -> Vec<u8> {
    match codec {
        1 => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(&records).unwrap();
            encoder.finish().unwrap()
        }
        2 => snap::raw::Encoder::new().compress_vec(&records).unwrap(),
        3 => {
            let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
            encoder.write_all(&records).unwrap();
            encoder.finish().unwrap()
        }
        4 => ruzstd::encoding::compress_to_vec(&records[..], ruzstd::encoding::CompressionLevel::Fastest),
        _ => records,
    }
}

use bytes::Bytes;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::header::{BatchHeader, MAGIC_AT};
use super::*;
use crate::captured;
use crate::config::Compression;
use crate::record::{Header, Record};
use crate::types::{ProducerIdentity, Sequence};
use crate::varint::put_signed;

const LIMIT: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
struct Sample {
    timestamp: i64,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(String, Option<Vec<u8>>)>,
}

fn samples(least: usize) -> impl Strategy<Value = Vec<Sample>> {
    // Lengths on both sides of where a varint grows.
    let field =
        || proptest::option::of((vec(any::<u8>(), 0..5), 0..40usize).prop_map(|(it, n)| it.repeat(n)));
    let headers = vec((select(&["", "a", "é"][..]).prop_map(String::from), field()), 0..3);
    let sample = (prop_oneof![any::<i64>(), 0..200i64], field(), field(), headers);
    vec(
        sample.prop_map(|(timestamp, key, value, headers)| Sample { timestamp, key, value, headers }),
        least..8,
    )
}

fn codec() -> impl Strategy<Value = Compression> {
    select(Compression::ALL.to_vec())
}

fn stamp() -> impl Strategy<Value = Stamp> {
    (0..=i64::MAX, 0..=i16::MAX, any::<u32>()).prop_map(|(producer_id, epoch, sent)| Stamp {
        identity: ProducerIdentity { producer_id, epoch },
        sequence: Sequence::default().after(sent),
    })
}

fn compress(codec: Compression, plain: &[u8]) -> Vec<u8> {
    let mut body = Vec::new();
    Codecs::default().compress(codec, plain, &mut body).unwrap();
    body
}

fn pack(samples: &[Sample], codec: Compression) -> PackedBatch {
    let (mut builder, mut plain) = (BatchBuilder::default(), Vec::new());
    for Sample { timestamp, key, value, headers } in samples {
        let headers: Vec<_> = headers
            .iter()
            .map(|(name, value)| value.as_ref().map_or(Header::null(name), |value| Header::new(name, value)))
            .collect();
        let record =
            Record { key: key.as_deref(), value: value.as_deref(), ..Record::default() }.headers(&headers);
        let (before, payload) = (plain.len(), payload_bytes(&record));
        builder.append(&mut plain, &record, payload, *timestamp);
        assert!(plain.len() - before <= payload + RECORD_OVERHEAD);
    }
    builder.finish(compress(codec, &plain).into(), codec)
}

fn log(batch: &PackedBatch, stamp: Stamp, transactional: bool) -> Vec<u8> {
    [&batch.header(stamp, transactional)[..], batch.body()].concat()
}

fn split(log: &[u8]) -> Result<Option<RawBatch>, Error> {
    RawBatch::split_from(&mut Bytes::copy_from_slice(log))
}

fn decode(batch: &RawBatch) -> Result<Records, Error> {
    batch.decode(&mut Codecs::default(), Scratch::default(), LIMIT)
}

fn unpack(log: &[u8]) -> Vec<Sample> {
    let records = decode(&split(log).unwrap().unwrap()).unwrap();
    let sample = |(offset, entry): (i64, &Entry)| {
        assert_eq!(entry.offset, offset);
        let Record { key, value, headers, .. } = entry.to_record(records.bytes());
        let header =
            |it: Header<'_>| (String::from_utf8(it.name().into()).unwrap(), it.value().map(Vec::from));
        let headers = headers.iter().map(header).collect();
        Sample { timestamp: entry.timestamp, key: key.map(Vec::from), value: value.map(Vec::from), headers }
    };
    (0..).zip(records.entries()).map(sample).collect()
}

/// A batch with a right checksum around any body.
fn forged(codec: Compression, record_count: i32, body: &[u8]) -> RawBatch {
    let header =
        BatchHeader { attributes: codec as i16, record_count, last_offset_delta: 9, ..BatchHeader::BLANK };
    split(&[&header.write(body), body].concat()).unwrap().unwrap()
}

/// A record whose fields after the attributes are these varints.
fn forged_record(numbers: &[i64]) -> Vec<u8> {
    let (mut fields, mut record) = (vec![0], Vec::new());
    numbers.iter().for_each(|&number| put_signed(&mut fields, number));
    put_signed(&mut record, fields.len() as i64);
    [record, fields].concat()
}

#[test]
fn every_captured_log_decodes_to_its_json() {
    for fixture in captured::each("records") {
        captured::assert_record_set(fixture.bytes, &fixture.json);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded_proptest() })]

    #[test]
    fn records_come_back_exactly_under_any_stamp(
        samples in samples(1), codec in codec(), stamps in [stamp(), stamp()], transactional: bool,
    ) {
        let packed = pack(&samples, codec);
        for stamp in stamps {
            let log = log(&packed, stamp, transactional);
            let batch = split(&log).unwrap().unwrap();
            prop_assert_eq!(batch.producer_id(), Some(stamp.identity.producer_id));
            prop_assert_eq!(batch.producer_epoch(), Some(stamp.identity.epoch));
            prop_assert_eq!(batch.base_sequence(), Some(stamp.sequence.get()));
            prop_assert_eq!((batch.is_transactional(), batch.compression().unwrap()), (transactional, codec));
            prop_assert_eq!((batch.last_offset() + 1, batch.size()), (samples.len() as i64, log.len()));
            prop_assert_eq!(batch.max_timestamp().or(Some(-1)), samples.iter().map(|it| it.timestamp).max());
            prop_assert_eq!(&unpack(&log), &samples);
        }
    }

    #[test]
    fn the_halves_of_a_split_batch_hold_its_records(samples in samples(2), codec in codec(), stamp in stamp()) {
        let halves = pack(&samples, codec).split().unwrap().map(|half| unpack(&log(&half, stamp, false)));
        prop_assert_eq!(halves[0].len(), samples.len() / 2);
        prop_assert_eq!(halves.concat(), samples);
    }

    #[test]
    fn a_cut_batch_is_never_taken_for_a_whole_one(samples in samples(1), codec in codec(), stamp in stamp()) {
        let log = log(&pack(&samples, codec), stamp, false);
        for length in 0..log.len() {
            prop_assert!(split(&log[..length]).unwrap().is_none());
        }
    }

    #[test]
    fn a_cut_body_under_a_right_checksum_loses_no_record(samples in samples(1), codec in codec(), cut: Index) {
        let (packed, plain) = (pack(&samples, codec), pack(&samples, Compression::None));
        let body = &packed.body()[..cut.index(packed.body().len())];
        match decode(&forged(codec, samples.len() as i32, body)) {
            // Only a codec's trailer may be missing.
            Ok(records) => prop_assert_eq!(records.bytes(), plain.body()),
            Err(error) => prop_assert_eq!(error.kind(), ErrorKind::CorruptBatch),
        }
    }

    /// The offset and the leader epoch are the broker's to change, so no checksum covers them.
    #[test]
    fn a_flipped_bit_never_passes(samples in samples(1), codec in codec(), stamp in stamp(), bit in 0..8) {
        let mut log = log(&pack(&samples, codec), stamp, false);
        for at in (8..12).chain(MAGIC_AT..log.len()) {
            log[at] ^= 1u8 << bit;
            prop_assert!(!matches!(split(&log), Ok(Some(_))), "byte {}", at);
            log[at] ^= 1u8 << bit;
        }
    }
}

#[test]
fn a_wrong_checksum_is_named_in_every_format() {
    for fixture in captured::each("records") {
        let mut log = fixture.bytes.to_vec();
        log[if fixture.bytes[MAGIC_AT] == 2 { MAGIC_AT + 1 } else { MAGIC_AT - 1 }] ^= 1;
        let error = split(&log).unwrap_err();
        assert!(error.kind() == ErrorKind::CorruptBatch && error.to_string().contains("CRC"), "{error}");
    }
}

#[test]
fn every_codec_stops_at_the_limit() {
    const SIZE: usize = 200_000;
    for codec in Compression::ALL {
        let (packed, mut codecs, mut plain) = (compress(codec, &[0; SIZE]), Codecs::default(), Vec::new());
        for limit in [1000, SIZE - 1] {
            let error = codecs.decompress(codec, &packed, &mut plain, limit).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::RecordTooLarge, "{codec}");
            assert!(plain.capacity() <= 2 * (limit + 32), "{codec}");
        }
        // The failures have left nothing behind in the decoder.
        codecs.decompress(codec, &packed, &mut plain, SIZE).unwrap();
        assert_eq!(plain, [0; SIZE], "{codec}");
    }
}

#[test]
fn decompression_bombs_are_refused() {
    let zeros = |codec| compress(codec, &[0; 1 << 16]);
    let zstd_runs = [&b"\x28\xb5\x2f\xfd\0\x38"[..], &b"\x02\0\x10\0".repeat(100_000)].concat();
    let lz4 = zeros(Compression::Lz4);
    let snappy = zeros(Compression::Snappy);
    for (codec, body) in [
        (Compression::None, vec![0; LIMIT + 1]),
        (Compression::Gzip, zeros(Compression::Gzip).repeat(5000)),
        (Compression::Snappy, [&snappy[..16], &snappy[16..].repeat(300)].concat()),
        (Compression::Snappy, b"\xff\xff\xff\xff\x0f\0a".to_vec()),
        (Compression::Lz4, [&lz4[..7], &lz4[7..lz4.len() - 4].repeat(3000)].concat()),
        (Compression::Zstd, zeros(Compression::Zstd).repeat(5000)),
        (Compression::Zstd, zstd_runs),
    ] {
        let error = decode(&forged(codec, 1, &body)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::RecordTooLarge, "{codec}: {error}");
    }
}

#[test]
fn a_size_that_a_stream_only_claims_is_not_allocated() {
    let huge_window = b"\x28\xb5\x2f\xfd\0\xf8\x09\0\0a";
    let huge_content = b"\x28\xb5\x2f\xfd\x80\x38\0\0\0\x02\x09\0\0a";
    for (codec, body) in [
        (Compression::Snappy, &b"\x80\x80\x80\x10\0a"[..]),
        (Compression::Zstd, huge_window),
        (Compression::Zstd, huge_content),
    ] {
        let mut plain = Vec::new();
        let error = Codecs::default().decompress(codec, body, &mut plain, 64 << 20).unwrap_err();
        assert!(error.kind() == ErrorKind::CorruptBatch && plain.capacity() < 1024, "{codec}: {error}");
    }
}

#[test]
fn impossible_counts_lengths_and_offsets_are_corruption() {
    // Timestamp delta, offset delta, key length, value length, header count.
    let valid = forged_record(&[0, 0, -1, -1, 0]);
    assert_eq!(decode(&forged(Compression::None, 1, &valid)).unwrap().entries().len(), 1);
    for (what, count, body) in [
        ("a huge record count", i32::MAX, valid.clone()),
        ("a negative record count", -1, valid.clone()),
        ("records beyond the count", 0, valid.clone()),
        ("a repeated offset", 2, valid.repeat(2)),
        ("an offset past the last", 1, forged_record(&[0, 10, -1, -1, 0])),
        ("a negative offset", 1, forged_record(&[0, -1, -1, -1, 0])),
        ("a huge key", 1, forged_record(&[0, 0, i64::MAX, -1, 0])),
        ("a negative value length", 1, forged_record(&[0, 0, -1, -2, 0])),
        ("a huge header count", 1, forged_record(&[0, 0, -1, -1, i64::MAX])),
        ("a negative header count", 1, forged_record(&[0, 0, -1, -1, -1])),
        ("a null header name", 1, forged_record(&[0, 0, -1, -1, 1, -1, -1])),
        ("bytes after the headers", 1, forged_record(&[0, 0, -1, -1, 0, 0])),
        ("an endless varint", 1, vec![0xff; 20]),
    ] {
        for codec in [Compression::None, Compression::Lz4] {
            let error = decode(&forged(codec, count, &compress(codec, &body))).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::CorruptBatch, "{what}");
        }
    }
}

#[test]
fn an_unknown_format_or_codec_is_named() {
    let header = |header: BatchHeader| [&header.write(b"body")[..], b"body"].concat();
    let format = split(&header(BatchHeader { magic: 3, ..BatchHeader::BLANK })).unwrap_err();
    let codec = split(&header(BatchHeader { attributes: 7, ..BatchHeader::BLANK })).unwrap().unwrap();
    for (error, name) in [(format, "message format 3"), (decode(&codec).unwrap_err(), "codec 7")] {
        assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains(name), "{error}");
    }
}

#[test]
fn an_old_wrapper_without_messages_is_not_skipped() {
    // Format 0, lz4, a null key and a null value.
    let message = [&[0, 3][..], &[0xff; 8]].concat();
    let log = [&[0; 11][..], &[14], &crc32fast::hash(&message).to_be_bytes(), &message].concat();
    let error = decode(&split(&log).unwrap().unwrap()).unwrap_err();
    assert!(error.kind() == ErrorKind::CorruptBatch && error.to_string().contains("no message"), "{error}");
}

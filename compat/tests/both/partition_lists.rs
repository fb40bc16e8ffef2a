//! `TopicPartitionList` and `Offset`.

use std::collections::HashMap;

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use crate::support::{list, offsets};

#[test]
fn offsets_map_to_librdkafkas_numbers() {
    for (offset, raw) in [
        (Offset::Offset(0), 0),
        (Offset::Offset(i64::MAX), i64::MAX),
        (Offset::End, -1),
        (Offset::Beginning, -2),
        (Offset::Stored, -1_000),
        (Offset::Invalid, -1_001),
        (Offset::OffsetTail(5), -2_005),
    ] {
        assert_eq!((offset.to_raw(), Offset::from_raw(raw)), (Some(raw), offset));
    }
    assert_eq!(
        [Offset::Offset(-1), Offset::OffsetTail(0), Offset::OffsetTail(-1)].map(Offset::to_raw),
        [None; 3]
    );
}

#[test]
fn elements_keep_their_order_and_start_blank() {
    let mut list = TopicPartitionList::with_capacity(2);
    assert_eq!((list.count(), list.capacity(), list.elements().len()), (0, 2, 0));
    list.add_partition("z", 7);
    list.add_partition_range("a", 1, 2);
    list.add_topic_unassigned("m");
    list.add_partition("z", 7);
    let elements = list.elements();
    let names: Vec<_> = elements.iter().map(|it| (it.topic(), it.partition())).collect();
    assert_eq!(names, [("z", 7), ("a", 1), ("a", 2), ("m", -1), ("z", 7)]);
    assert!(
        elements.iter().all(|it| (it.offset(), it.metadata(), it.error()) == (Offset::Invalid, "", Ok(())))
    );
    assert!(list.capacity() >= 5);
    assert_eq!((list.elements_for_topic("a").len(), list.elements_for_topic("b").len()), (2, 0));
    assert!(list.find_partition("a", 3).is_none());
}

#[test]
fn offsets_are_set_one_by_one_or_all_at_once() {
    let mut list = TopicPartitionList::default();
    list.add_partition("t", 0).set_offset(Offset::End).unwrap();
    list.add_partition_offset("t", 1, Offset::Offset(1)).unwrap();
    list.add_partition("t", 2);
    list.set_partition_offset("t", 2, Offset::OffsetTail(2)).unwrap();
    assert_eq!(offsets(&list), [(0, Offset::End), (1, Offset::Offset(1)), (2, Offset::OffsetTail(2))]);
    list.set_all_offsets(Offset::Stored).unwrap();
    assert_eq!(offsets(&list), [0, 1, 2].map(|partition| (partition, Offset::Stored)));
}

#[test]
fn bad_offsets_and_absent_partitions_are_refused() {
    let mut list = list("t", &[(0, Offset::Offset(1))]);
    let (negative, invalid) =
        (Offset::Offset(-1), Err(KafkaError::SetPartitionOffset(Code::InvalidArgument)));
    assert_eq!(list.set_partition_offset("t", 0, negative), invalid);
    assert_eq!(list.set_all_offsets(negative), invalid);
    assert_eq!(list.elements()[0].set_offset(negative), invalid);
    assert_eq!(
        list.set_partition_offset("t", 1, Offset::End),
        Err(KafkaError::SetPartitionOffset(Code::UnknownPartition))
    );
    assert_eq!(offsets(&list), [(0, Offset::Offset(1))]);
    assert_eq!(list.add_partition_offset("t", 1, negative), invalid);
}

#[test]
fn an_element_changes_its_list_through_a_shared_reference_but_not_a_clone() {
    let original = list("t", &[(0, Offset::End)]);
    let copy = original.clone();
    let mut element = original.find_partition("t", 0).unwrap();
    element.set_offset(Offset::Offset(3)).unwrap();
    element.set_metadata("first");
    element.set_metadata(String::from("second"));
    assert_eq!(element.metadata(), "second");
    assert_eq!((offsets(&original), offsets(&copy)), (vec![(0, Offset::Offset(3))], vec![(0, Offset::End)]));
    assert_eq!(original.clone().elements()[0].metadata(), "second");
}

#[test]
fn equality_ignores_order_but_not_offsets_or_metadata() {
    let (first, second) = ((0, Offset::Offset(1)), (1, Offset::End));
    let both = list("t", &[first, second]);
    assert_eq!(both, list("t", &[second, first]));
    assert_ne!(both, list("t", &[first]));
    assert_ne!(both, list("u", &[first, second]));
    assert_ne!(both, list("t", &[first, (1, Offset::Beginning)]));
    let noted = both.clone();
    noted.elements()[0].set_metadata("note");
    assert_ne!(both, noted);
}

#[test]
fn lists_convert_to_and_from_maps() {
    let mut map =
        HashMap::from([(("a".to_owned(), 0), Offset::End), (("b".to_owned(), 1), Offset::Offset(2))]);
    let list = TopicPartitionList::from_topic_map(&map).unwrap();
    assert_eq!(list.to_topic_map(), map);
    assert_eq!(map.clone().into_iter().collect::<TopicPartitionList>(), list);
    map.insert(("c".to_owned(), 0), Offset::Offset(-1));
    assert_eq!(
        TopicPartitionList::from_topic_map(&map),
        Err(KafkaError::SetPartitionOffset(Code::InvalidArgument))
    );
}

#[test]
fn debug_output_names_each_element() {
    let shown = format!("{:?}", list("orders", &[(17, Offset::Offset(42))]));
    assert!(["orders", "17", "Offset(42)"].iter().all(|part| shown.contains(part)), "{shown}");
}

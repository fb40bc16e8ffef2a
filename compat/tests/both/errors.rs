//! Error codes, their numbers and the texts that end up in logs and alerts.

use std::error::Error;
use std::ffi::CString;

use rdkafka::error::{IsError, KafkaError, RDKafkaErrorCode as Code};
use rdkafka::types::{RDKafkaConfRes, RDKafkaRespErr};

#[test]
fn well_known_codes_have_their_numbers_and_texts() {
    for (code, number, text) in [
        (Code::BrokerTransportFailure, -195, "Local: Broker transport failure"),
        (Code::MessageTimedOut, -192, "Local: Message timed out"),
        (Code::PartitionEOF, -191, "Broker: No more messages"),
        (Code::UnknownPartition, -190, "Local: Unknown partition"),
        (Code::AllBrokersDown, -187, "Local: All broker connections are down"),
        (Code::OperationTimedOut, -185, "Local: Timed out"),
        (Code::QueueFull, -184, "Local: Queue full"),
        (Code::State, -172, "Local: Erroneous state"),
        (Code::Authentication, -169, "Local: Authentication failure"),
        (Code::NoOffset, -168, "Local: No offset stored"),
        (Code::Fatal, -150, "Local: Fatal error"),
        (Code::Unknown, -1, "Unknown broker error"),
        (Code::NoError, 0, "Success"),
        (Code::OffsetOutOfRange, 1, "Broker: Offset out of range"),
        (Code::UnknownTopicOrPartition, 3, "Broker: Unknown topic or partition"),
        (Code::MessageSizeTooLarge, 10, "Broker: Message size too large"),
        (Code::TopicAuthorizationFailed, 29, "Broker: Topic authorization failed"),
        (Code::TopicAlreadyExists, 36, "Broker: Topic already exists"),
    ] {
        assert_eq!(Code::from(RDKafkaRespErr::try_from(number).unwrap()), code);
        assert_eq!(code.to_string(), format!("{code:?} ({text})"));
    }
}

#[test]
fn every_number_keeps_its_value_and_has_a_text_of_its_own() {
    let mut texts = Vec::new();
    for number in (-199..=-137).chain(-1..=97).chain([100, 103]).chain(110..=133) {
        let raw = RDKafkaRespErr::try_from(number).unwrap();
        let code = rdkafka::helpers::rd_kafka_resp_err_t_to_rdkafka_error(raw);
        assert_eq!((raw as i32, code as i32, raw.is_error()), (number, number, number != 0));
        let shown = code.to_string();
        let text = shown.strip_prefix(&format!("{code:?} (")).and_then(|it| it.strip_suffix(')')).unwrap();
        assert!(!text.is_empty() && !texts.contains(&text.to_owned()), "{shown}");
        texts.push(text.to_owned());
    }
    assert!([-201, -2, 98, 1_000].iter().all(|&number| RDKafkaRespErr::try_from(number).is_err()));
}

#[test]
fn an_error_with_a_code_names_its_operation() {
    let code = Code::QueueFull;
    for (error, operation) in [
        (KafkaError::ConsumerCommit(code), "Consumer commit"),
        (KafkaError::ConsumerQueueClose(code), "Consumer queue close"),
        (KafkaError::Flush(code), "Flush"),
        (KafkaError::Global(code), "Global"),
        (KafkaError::GroupListFetch(code), "Group list fetch"),
        (KafkaError::MessageConsumption(code), "Message consumption"),
        (KafkaError::MessageConsumptionFatal(code), "(Fatal) Message consumption"),
        (KafkaError::MessageProduction(code), "Message production"),
        (KafkaError::MetadataFetch(code), "Meta data fetch"),
        (KafkaError::MockCluster(code), "Mock cluster"),
        (KafkaError::OffsetFetch(code), "Offset fetch"),
        (KafkaError::Rebalance(code), "Rebalance"),
        (KafkaError::SetPartitionOffset(code), "Set partition offset"),
        (KafkaError::StoreOffset(code), "Store offset"),
    ] {
        assert_eq!(error.to_string(), format!("{operation} error: {code}"));
        assert!(format!("{error:?}").contains(&code.to_string()), "{error:?}");
        assert_eq!(error.rdkafka_error_code(), Some(code));
        assert_eq!(error.source().unwrap().downcast_ref(), Some(&code));
    }
}

#[test]
fn other_errors_show_their_details_and_have_no_code() {
    let invalid = RDKafkaConfRes::RD_KAFKA_CONF_INVALID;
    for (error, text) in [
        (KafkaError::AdminOp(Code::QueueFull), "Admin operation error: QueueFull (Local: Queue full)"),
        (KafkaError::AdminOpCreation("why".into()), "Admin operation creation error: why"),
        (
            KafkaError::ClientConfig(invalid, "why".into(), "a".into(), "b".into()),
            "Client config error: why a b",
        ),
        (KafkaError::ClientCreation("why".into()), "Client creation error: why"),
        (KafkaError::PartitionEOF(3), "Partition EOF: 3"),
        (KafkaError::PauseResume("why".into()), "Pause/resume error: why"),
        (KafkaError::Seek("why".into()), "Seek error: why"),
        (KafkaError::Subscription("why".into()), "Subscription error: why"),
    ] {
        assert_eq!((error.to_string().as_str(), error.rdkafka_error_code()), (text, None));
        assert!(error.source().is_none());
    }
    assert!(matches!(CString::new("\0").unwrap_err().into(), KafkaError::Nul(_)));
    assert_eq!([invalid, RDKafkaConfRes::RD_KAFKA_CONF_OK].map(|it| it.is_error()), [true, false]);
}

//! Log lines: their levels, and their way to a context and to the `log` crate.

use std::sync::{Mutex, Once};

use log::{Level, LevelFilter, Log, Metadata, Record};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{ClientConfig, ClientContext};

use crate::base_producer::record;
use crate::support::{BRIEF, ClosedPort, Properties, Recorder, TICK, configure, unique, wait_until};

/// What a producer logs while its connections are refused: each line's level and text.
fn lines(port: &ClosedPort, level: RDKafkaLogLevel, properties: Properties) -> Vec<(i32, String)> {
    let producer: BaseProducer<Recorder> = configure(&port.address(), properties)
        .set_log_level(level)
        .create_with_context(Recorder::default())
        .unwrap();
    producer.send(record("topic", 0, "a")).unwrap();
    wait_until("a failure", || {
        producer.poll(TICK);
        !producer.context().errors().is_empty()
    });
    producer.poll(BRIEF);
    let seen = producer.context().seen();
    assert!(seen.logs.iter().all(|(_, facility, _)| !facility.is_empty()));
    seen.logs.iter().map(|(level, _, text)| (*level as i32, text.clone())).collect()
}

#[test]
fn a_refused_connection_is_logged_as_an_error_with_its_address() {
    let port = ClosedPort::new();
    let lines = lines(&port, RDKafkaLogLevel::Error, &[]);
    let error = RDKafkaLogLevel::Error as i32;
    assert!(lines.iter().any(|(level, text)| *level == error && text.contains(&port.address())), "{lines:?}");
    assert!(lines.iter().all(|(level, _)| *level <= error), "{lines:?}");
}

#[test]
fn debug_lines_need_the_debug_property() {
    let port = ClosedPort::new();
    let has_debug = |properties| {
        lines(&port, RDKafkaLogLevel::Debug, properties)
            .iter()
            .any(|it| it.0 == RDKafkaLogLevel::Debug as i32)
    };
    assert_eq!([has_debug(&[]), has_debug(&[("debug", "broker,topic")])], [false, true]);
}

/// The process's logger. Other tests' clients write to it too, so each test looks for its own words.
struct Logger(Mutex<Vec<(Level, String, String)>>);

static LOGGER: Logger = Logger(Mutex::new(Vec::new()));

impl Log for Logger {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        self.0.lock().unwrap().push((record.level(), record.target().to_owned(), record.args().to_string()));
    }

    fn flush(&self) {}
}

/// The levels and targets of the records that contain `words`.
fn logged(words: &str, action: impl FnOnce()) -> Vec<(Level, String)> {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        log::set_logger(&LOGGER).unwrap();
        log::set_max_level(LevelFilter::Debug);
    });
    action();
    let records = LOGGER.0.lock().unwrap();
    records.iter().filter(|it| it.2.contains(words)).map(|it| (it.0, it.1.clone())).collect()
}

#[test]
fn the_default_context_forwards_lines_to_the_log_crate() {
    for (from, to) in [
        (RDKafkaLogLevel::Emerg, Level::Error),
        (RDKafkaLogLevel::Alert, Level::Error),
        (RDKafkaLogLevel::Critical, Level::Error),
        (RDKafkaLogLevel::Error, Level::Error),
        (RDKafkaLogLevel::Warning, Level::Warn),
        (RDKafkaLogLevel::Notice, Level::Info),
        (RDKafkaLogLevel::Info, Level::Info),
        (RDKafkaLogLevel::Debug, Level::Debug),
    ] {
        let words = unique("line") + ".";
        let records = logged(&words, || DefaultClientContext.log(from, "FACILITY", &words));
        assert_eq!(records, [(to, "librdkafka".to_owned())]);
    }
}

#[test]
fn the_default_context_logs_errors() {
    let words = unique("reason") + ".";
    let records =
        logged(&words, || DefaultClientContext.error(KafkaError::Global(Code::AllBrokersDown), &words));
    assert_eq!(records, [(Level::Error, "rdkafka::client".to_owned())]);
}

#[test]
fn the_default_level_follows_the_log_crate() {
    logged("", || ());
    assert!(matches!(ClientConfig::new().log_level, RDKafkaLogLevel::Debug));
}

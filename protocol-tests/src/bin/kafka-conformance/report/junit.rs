//! The report as JUnit XML, in which both unsupported and inconclusive checks count as skipped.

use std::io::{self, Write};
use std::time::Duration;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::Report;
use crate::check::{Outcome, Verdict};
use crate::text::printable;

type Xml<'a> = Writer<&'a mut dyn Write>;

pub(super) fn report(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let skipped = report.count(Verdict::Unsupported) + report.count(Verdict::Inconclusive);
    let errors = usize::from(report.shortfall().is_some());
    let totals = [
        ("name", format!("kafka-conformance {}", report.suite)),
        ("tests", (report.outcomes.len() + errors).to_string()),
        ("failures", report.count(Verdict::Failed).to_string()),
        ("errors", errors.to_string()),
        ("skipped", skipped.to_string()),
        ("time", seconds(report.took)),
    ];
    let totals = || totals.iter().map(|(name, value)| (*name, value.as_str()));
    let mut xml = Writer::new_with_indent(out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").with_attributes(totals()).write_inner_content(|xml| {
        let element = xml.create_element("testsuite").with_attributes(totals());
        element.write_inner_content(|xml| suite(report, xml)).map(drop)
    })?;
    writeln!(xml.get_mut())
}

fn suite(report: &Report, xml: &mut Xml<'_>) -> io::Result<()> {
    xml.create_element("properties").write_inner_content(|xml| {
        report.facts.iter().try_for_each(|(name, value)| {
            let attributes = [("name", *name), ("value", &printable(value))];
            xml.create_element("property").with_attributes(attributes).write_empty().map(drop)
        })
    })?;
    for outcome in &report.outcomes {
        let time = seconds(outcome.took);
        xml.create_element("testcase")
            .with_attributes([("classname", report.suite), ("name", outcome.name), ("time", &time)])
            .write_inner_content(|xml| case(report, outcome, xml))?;
    }
    // A reader of this file alone would otherwise take the checks that did end for a whole, sound run.
    if let Some(why) = report.shortfall() {
        let run =
            xml.create_element("testcase").with_attributes([("classname", report.suite), ("name", "run")]);
        run.write_inner_content(|xml| {
            xml.create_element("error").with_attribute(("message", why)).write_empty().map(drop)
        })?;
    }
    let warnings = report.warnings.iter().map(String::as_str);
    xml.create_element("system-err").write_text_content(text(warnings)).map(drop)
}

fn case(report: &Report, outcome: &Outcome, xml: &mut Xml<'_>) -> io::Result<()> {
    let rule = format!("{} (KIP-{})", outcome.rule, outcome.kip);
    let exchange = report.exchange(outcome).unwrap_or_default().iter().map(String::as_str);
    let details = text([rule.as_str()].into_iter().chain(exchange));
    let reason = printable(outcome.reason().unwrap_or_default());
    match outcome.verdict() {
        Verdict::Failed => xml.create_element("failure").with_attribute(("message", reason.as_str())),
        Verdict::Passed => xml.create_element("system-out"),
        verdict => {
            let message = format!("{}: {reason}", verdict.name());
            xml.create_element("skipped").with_attribute(("message", message.as_str())).write_empty()?;
            xml.create_element("system-out")
        }
    }
    .write_text_content(details)
    .map(drop)
}

fn text<'a>(lines: impl Iterator<Item = &'a str>) -> BytesText<'static> {
    BytesText::new(&lines.map(printable).collect::<Vec<_>>().join("\n")).into_owned()
}

fn seconds(time: Duration) -> String {
    format!("{:.3}", time.as_secs_f64())
}

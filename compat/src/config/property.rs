//! One property: the values that it takes, and what this client makes of it.

use super::table::TABLE;

pub(super) struct Property {
    /// The first is the one that the code asks for.
    pub(super) names: &'static [&'static str],
    pub(super) values: Values,
    pub(super) default: &'static str,
    pub(super) treatment: Treatment,
}

#[derive(Clone, Copy)]
pub(super) enum Values {
    Whole(i64, i64),
    /// As `Whole`, or `all` for -1.
    Acks,
    Decimal(f64, f64),
    Flag,
    Text,
    Secret,
    /// Each choice is its spellings with `=` between, and is stored as the first.
    OneOf(&'static [&'static str]),
    /// A list with commas.
    AnyOf(&'static [&'static str]),
    /// A pointer or a function in C.
    Pointer,
}

/// Any value but the default is refused, by the last three, for the reason given.
#[derive(Clone, Copy)]
pub(super) enum Treatment {
    Honoured,
    /// It tunes what does not exist here, or asks for less than this client always does.
    Harmless,
    Refused(&'static str),
    RefusedWithTls(&'static str),
    RefusedWithOAuth(&'static str),
}

/// librdkafka also takes its per-topic properties with `topic.` in front.
pub(super) fn find(name: &str) -> Option<&'static Property> {
    let named = |name| TABLE.iter().find(|property| property.names.contains(&name));
    named(name).or_else(|| named(name.strip_prefix("topic.")?))
}

/// The value, unless it may be a secret. That goes for the Java client's names too, and for a misspelt one.
pub(super) fn shown<'a>(name: &str, value: &'a str) -> &'a str {
    let is_secret = match find(name) {
        // A login, or a property that ran into this one, may hold a password.
        Some(property) if property.names.contains(&"bootstrap.servers") => value.contains(['@', '=']),
        Some(property) => matches!(property.values, Values::Secret),
        None => {
            let name = name.to_ascii_lowercase();
            ["sasl", "ssl", "pass", "secret", "token", "auth"].iter().any(|hint| name.contains(hint))
        }
    };
    if is_secret { "[sanitized for safety]" } else { value }
}

impl Property {
    /// The value in its one spelling, or why it is invalid.
    pub(super) fn read(&self, value: &str) -> Result<String, String> {
        let (name, text) = (self.names[0], value.trim());
        let invalid = |text: &str| format!("Invalid value {text:.100?} for configuration property {name:?}");
        let outside = |range: String| {
            format!("Configuration property {name:?} value {text} is outside allowed range {range}")
        };
        let whole = |least, most| {
            let number =
                text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| i64::from_str_radix(hex, 16));
            let number = Some(number.map_err(|_| invalid(text))?).filter(|it| (least..=most).contains(it));
            number.map(|it| it.to_string()).ok_or_else(|| outside(format!("{least}..{most}")))
        };
        let choose = |choices: &[&'static str], text: &str| {
            let is_meant = |choice: &&&str| choice.split('=').any(|it| it.eq_ignore_ascii_case(text));
            choices
                .iter()
                .find(is_meant)
                .and_then(|choice| choice.split('=').next())
                .ok_or_else(|| invalid(text))
        };
        match self.values {
            Values::Whole(least, most) => whole(least, most),
            Values::Acks if text.eq_ignore_ascii_case("all") => Ok("-1".to_owned()),
            Values::Acks => whole(-1, 1000),
            Values::Decimal(least, most) => {
                let number =
                    Some(text.parse().map_err(|_| invalid(text))?).filter(|it| (least..=most).contains(it));
                number.map(|it: f64| it.to_string()).ok_or_else(|| outside(format!("{least}..{most}")))
            }
            Values::Flag => choose(&["true=t=1", "false=f=0"], text)
                .map(str::to_owned)
                .map_err(|_| format!("Expected bool value for {name:?}: true or false")),
            Values::Text | Values::Secret => Ok(value.trim_start().to_owned()),
            Values::OneOf(choices) => choose(choices, text).map(str::to_owned),
            Values::AnyOf(choices) => {
                let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
                Ok(items.map(|item| choose(choices, item)).collect::<Result<Vec<_>, _>>()?.join(","))
            }
            Values::Pointer => Err(format!("Property {name:?} is for C code, and cannot be set as text")),
        }
    }
}

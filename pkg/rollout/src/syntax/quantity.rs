//! Amounts of CPU and memory.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A resource quantity, kept as the user wrote it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "String")]
pub(crate) struct Quantity {
    text: String,
    pub amount: f64,
}

impl TryFrom<Value> for Quantity {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = match value {
            Value::String(text) => text,
            other => other.to_string(),
        };
        match parse_amount(&text) {
            Some(amount) => Ok(Self { text, amount }),
            None => Err(format!("{text:?} is not a quantity; write one like 500m, 2 or 256Mi")),
        }
    }
}

fn parse_amount(text: &str) -> Option<f64> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let suffix = &text[digits.len()..];
    let number = digits.parse::<f64>().ok().filter(|number| number.is_finite())?;
    Some(number * scale_of(suffix)?)
}

fn scale_of(suffix: &str) -> Option<f64> {
    let decimal = |power| Some(1000_f64.powi(power));
    let binary = |power| Some(1024_f64.powi(power));
    match suffix {
        "n" => decimal(-3),
        "u" => decimal(-2),
        "m" => decimal(-1),
        "" => decimal(0),
        "k" => decimal(1),
        "M" => decimal(2),
        "G" => decimal(3),
        "T" => decimal(4),
        "P" => decimal(5),
        "E" => decimal(6),
        "Ki" => binary(1),
        "Mi" => binary(2),
        "Gi" => binary(3),
        "Ti" => binary(4),
        "Pi" => binary(5),
        "Ei" => binary(6),
        _ => None,
    }
}

impl From<Quantity> for String {
    fn from(quantity: Quantity) -> Self {
        quantity.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_may_be_text_or_numbers() {
        let amount = |value: Value| Quantity::try_from(value).map(|quantity| quantity.amount);
        assert_eq!(amount("4000m".into()), Ok(4.0));
        assert_eq!(amount(1.into()), Ok(1.0));
        assert_eq!(amount("1Ki".into()), Ok(1024.0));
        assert_eq!(amount("1e3".into()), Ok(1000.0));
        assert!(amount("lots".into()).is_err() && amount("inf".into()).is_err());
    }
}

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
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..).map(|(s, n)| (s, 1024_f64.powi(n)));
        let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip(-3..);
        let amount = binary.chain(decimal.map(|(s, n)| (s, 1000_f64.powi(n)))).find_map(|(suffix, scale)| {
            Some(text.strip_suffix(suffix)?.parse::<f64>().ok().filter(|number| number.is_finite())? * scale)
        });
        let amount = amount.ok_or_else(|| format!("{text:?} is not a quantity; write one like 500m, 2 or 256Mi"))?;
        Ok(Self { text, amount })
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

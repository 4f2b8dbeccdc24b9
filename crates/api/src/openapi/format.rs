//! The custom string formats that the resources' schemas use.

use crate::names;
use crate::quantity::ExactQuantity;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextFormat {
    DnsLabel,
    DnsSubdomain,
    Kind,
    /// A label key, without the limit on the length of the part after the prefix.
    NodeLabel,
    LabelKey,
    Reason,
    Quantity,
}

impl TextFormat {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "dns-label" => Self::DnsLabel,
            "dns-subdomain" => Self::DnsSubdomain,
            "kind" => Self::Kind,
            "node-label" => Self::NodeLabel,
            "label-key" => Self::LabelKey,
            "reason" => Self::Reason,
            "quantity" => Self::Quantity,
            _ => return None,
        })
    }

    /// The error message is written to follow the quoted value.
    pub(crate) fn check(self, text: &str) -> Result<(), String> {
        let starts_with_letter = text.starts_with(|c: char| c.is_ascii_alphabetic());
        let result = match self {
            Self::DnsLabel => names::dns_label(text),
            Self::DnsSubdomain => names::dns_subdomain(text),
            Self::Kind if starts_with_letter && names::dns_label(&text.to_ascii_lowercase()).is_ok() => Ok(()),
            Self::Kind => Err("must be the name of a kind, such as ProvisioningRequestConfig"),
            Self::NodeLabel if is_node_label(text) => Ok(()),
            Self::NodeLabel | Self::LabelKey => names::qualified_name(text),
            Self::Reason if starts_with_letter && is_reason(text) => Ok(()),
            Self::Reason => Err("must be one word that starts with a letter, such as QuotaReserved"),
            Self::Quantity => return text.parse::<ExactQuantity>().map(drop).map_err(|why| why.to_string()),
        };
        result.map_err(str::to_owned)
    }

    /// The same rule as a regular expression for the API server, without the limits on length.
    pub fn pattern(self) -> String {
        let label = "[a-z0-9]+(-+[a-z0-9]+)*";
        let subdomain = format!(r"{label}(\.{label})*");
        let body = match self {
            Self::DnsLabel => label,
            Self::DnsSubdomain => &subdomain,
            Self::Kind => "[A-Za-z](-*[A-Za-z0-9])*",
            Self::NodeLabel | Self::LabelKey => &format!("({subdomain}/)?[A-Za-z0-9]([-_.]*[A-Za-z0-9])*"),
            Self::Reason => r"[A-Za-z]([,:]*\w)*",
            Self::Quantity => r"[-+]?(\d+\.?\d*|\.\d+)([numk]|[MGTPE]i?|Ki|[eE][-+]?\d+)?",
        };
        format!("^{body}$")
    }
}

fn is_node_label(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => names::dns_subdomain(prefix).is_ok() && names::is_label_word(name),
        None => names::is_label_word(text),
    }
}

fn is_reason(text: &str) -> bool {
    !text.ends_with([',', ':']) && text.chars().all(|c| c.is_ascii_alphanumeric() || "_,:".contains(c))
}

//! The secret that keeps other users of this machine out of the dashboard.
//!
//! Every link carries the token. A cookie would leak it: a browser sends a host's cookies to all its ports, including
//! those on which other users listen.

use anyhow::Context;
use http::Uri;
use subtle::ConstantTimeEq;

/// The name of the query parameter.
pub(crate) const TOKEN: &str = "token";

pub(crate) struct Token(String);

impl Token {
    pub(super) fn random() -> anyhow::Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(anyhow::Error::msg).context("cannot get random bytes for the token")?;
        Ok(Self(format!("{:032x}", u128::from_ne_bytes(bytes))))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn is_in(&self, uri: &Uri) -> bool {
        let pairs: Vec<(String, String)> = serde_urlencoded::from_str(uri.query().unwrap_or("")).unwrap_or_default();
        let given = pairs.iter().find(|(name, _)| name == TOKEN);
        given.is_some_and(|(_, given)| given.as_bytes().ct_eq(self.0.as_bytes()).into())
    }
}

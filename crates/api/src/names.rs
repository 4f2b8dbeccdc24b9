//! Kubernetes' rules for names. Each error message is written to follow the quoted value.

/// The name of a namespace, a container or a pod set.
pub fn dns_label(name: &str) -> Result<(), &'static str> {
    if name.len() > 63 {
        return Err("is longer than 63 characters");
    }
    if !is_lowercase_word(name) {
        return Err("must be lower-case letters, digits and '-', with a letter or digit at each end");
    }
    Ok(())
}

/// The name of most kinds of object, including queues.
pub fn dns_subdomain(name: &str) -> Result<(), &'static str> {
    if name.len() > 253 {
        return Err("is longer than 253 characters");
    }
    if !name.split('.').all(is_lowercase_word) {
        return Err("must be lower-case letters, digits, '-' and '.', with a letter or digit at each end and \
                    around each '.'");
    }
    Ok(())
}

/// The key of a label, or the name of a resource.
pub fn qualified_name(key: &str) -> Result<(), &'static str> {
    let name = match key.split_once('/') {
        Some((prefix, _)) if dns_subdomain(prefix).is_err() => {
            return Err("must have a lower-case domain before its '/', as in example.com/gpu");
        }
        Some((_, name)) => name,
        None => key,
    };
    if name.len() > 63 {
        return Err("is longer than 63 characters, not counting a domain prefix");
    }
    if !is_label_word(name) {
        return Err("must be letters, digits, '-', '_' and '.', with a letter or digit at each end, after an \
                    optional prefix such as example.com/");
    }
    Ok(())
}

/// The value of a label, which may be empty.
pub fn label_value(value: &str) -> Result<(), &'static str> {
    if value.len() > 63 {
        return Err("is longer than 63 characters");
    }
    if !value.is_empty() && !is_label_word(value) {
        return Err("must be letters, digits, '-', '_' and '.', with a letter or digit at each end");
    }
    Ok(())
}

fn is_lowercase_word(word: &str) -> bool {
    is_word(word, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), &['-'])
}

pub(crate) fn is_label_word(word: &str) -> bool {
    is_word(word, |c| c.is_ascii_alphanumeric(), &['-', '_', '.'])
}

fn is_word(word: &str, anywhere: fn(char) -> bool, inside: &[char]) -> bool {
    word.starts_with(anywhere) && word.ends_with(anywhere) && word.chars().all(|c| anywhere(c) || inside.contains(&c))
}

/// The first five hexadecimal digits of the SHA-1 hash, as Kueue appends them to the names that it generates.
pub fn short_hash(text: &str) -> String {
    let hash = <sha1::Sha1 as sha1::Digest>::digest(text);
    format!("{:02x}{:02x}{:x}", hash[0], hash[1], hash[2] >> 4)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_a_label_value_may_be_empty() {
        assert!(dns_label("").is_err() && dns_subdomain("").is_err() && qualified_name("").is_err());
        assert_eq!(label_value(""), Ok(()));
    }

    #[test]
    fn lengths_are_limited() {
        let a = |length| "a".repeat(length);
        assert!(dns_label(&a(63)).is_ok() && dns_label(&a(64)).is_err());
        assert!(dns_subdomain(&a(253)).is_ok() && dns_subdomain(&a(254)).is_err());
        assert!(label_value(&a(63)).is_ok() && label_value(&a(64)).is_err());
        assert!(qualified_name(&format!("{}/{}", a(253), a(63))).is_ok() && qualified_name(&a(64)).is_err());
    }

    #[test]
    fn a_key_has_at_most_one_prefix() {
        for key in ["/gpu", "example.com/", "a/b/c", "Example.com/gpu", "a..b/gpu"] {
            assert!(qualified_name(key).is_err(), "{key}");
        }
    }

    proptest! {
        #[test]
        fn well_formed_keys_are_accepted(
            key in "([a-z0-9]([-a-z0-9]{0,9}[a-z0-9])?(\\.[a-z0-9]{1,9}){0,3}/)?([A-Z0-9][-a-z_.]{0,30})?[a-z0-9]",
        ) {
            prop_assert_eq!(qualified_name(&key), Ok(()));
        }

        #[test]
        fn each_kind_of_name_is_also_of_the_looser_kinds(name in "[-aZ0._/ é]{0,5}") {
            prop_assert!(dns_label(&name).is_err() || dns_subdomain(&name).is_ok());
            prop_assert!(dns_subdomain(&name).is_err() || qualified_name(&name).is_ok());
            prop_assert!(qualified_name(&name).is_err() || name.contains('/') || label_value(&name).is_ok());
        }
    }
}

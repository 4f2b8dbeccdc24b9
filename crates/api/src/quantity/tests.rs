use proptest::prelude::*;

use super::*;

fn exact(text: &str) -> ExactQuantity {
    text.parse().unwrap()
}

fn canonical(text: &str) -> String {
    exact(text).to_string()
}

#[test]
fn the_canonical_form_has_no_point_and_the_largest_suffix() {
    assert_eq!(canonical("1.5"), "1500m");
    assert_eq!(canonical("1.5Gi"), "1536Mi");
    assert_eq!(canonical("+002000"), "2k");
    assert_eq!(canonical("1E"), "1E");
    assert_eq!(canonical("12E4"), "120e3");
    assert_eq!(canonical("-.5e1"), "-5");
    assert_eq!(canonical("0Gi"), "0");
}

#[test]
fn small_or_fractional_binary_amounts_are_written_in_decimal() {
    assert_eq!(canonical("0.5Ki"), "512");
    assert_eq!(canonical("1.1Ki"), "1126400m");
}

#[test]
fn what_is_finer_than_a_nano_is_rounded_away_from_zero() {
    assert_eq!(exact("0.1n").nanos(), 1);
    assert_eq!(exact("-1.0000000001").nanos(), -1_000_000_001);
    assert_eq!(exact("0.0000000000009765625Ki").nanos(), 1);
    assert_eq!(exact("0.0000000000009765626Ki").nanos(), 2);
    assert_eq!((exact("100u").milli(), exact("1001m").units(), exact("-1m").units()), (1, 2, -1));
}

#[test]
fn only_binary_amounts_are_capped_at_64_bits() {
    assert_eq!(exact("9Ei").units(), i128::from(i64::MAX));
    assert_eq!(exact("10E").units(), 10_i128.pow(19));
}

#[test]
fn absurd_exponents_saturate() {
    assert_eq!(exact("1e999999999").nanos(), i128::MAX);
    assert_eq!(exact("-1e9223372036854775807").nanos(), -i128::MAX);
    assert_eq!(exact("1e-9223372036854775808").nanos(), 1);
    assert!(exact("0e999999999").is_zero());
}

#[test]
fn other_text_is_refused() {
    for text in ["", "4 cores", "1K", "1gi", "1GB", "Gi", ".", "1e", "1e1.5", "--1", "1.2.3", "0x10", "٣"] {
        assert_eq!(text.parse::<ExactQuantity>(), Err(QuantityError), "{text:?}");
    }
}

#[test]
fn numbers_and_bad_text_are_kept_as_sent() {
    let sent: Vec<Quantity> = serde_json::from_str(r#"[4, -1, 0.25, "4 cores"]"#).unwrap();
    assert_eq!(sent, ["4", "-1", "0.25", "4 cores"].map(Quantity::from));
}

#[test]
fn a_sum_that_starts_at_zero_takes_the_format_of_its_first_term() {
    assert_eq!(ExactQuantity::ZERO.saturating_add(exact("1Gi")).saturating_add(exact("1073741824")).to_string(), "2Gi");
}

#[test]
fn arithmetic_saturates() {
    let huge = exact("1e29");
    assert_eq!(huge.saturating_add(huge).nanos(), i128::MAX);
    assert_eq!(huge.saturating_mul(huge).nanos(), i128::MAX);
    assert_eq!(huge.saturating_mul(exact("1m")), exact("1e26"));
}

proptest! {
    #[test]
    fn the_canonical_form_keeps_the_amount(
        text in "[+-]?[0-9]{1,25}(\\.[0-9]{0,25})?([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]{1,2})?",
    ) {
        prop_assert_eq!(exact(&canonical(&text)), exact(&text));
    }

    #[test]
    fn parsing_agrees_with_integer_arithmetic(whole in 0..1000u128, fraction in 0..10u128.pow(15), power in 0..4usize) {
        let text = format!("{whole}.{fraction:015}{}", BINARY_SUFFIXES[power]);
        let expected = ((whole * 10u128.pow(15) + fraction) << (10 * power)).div_ceil(10u128.pow(6));
        prop_assert_eq!(exact(&text).nanos().unsigned_abs(), expected);
    }

    #[test]
    fn products_agree_with_integer_arithmetic(a: i64, b: i64) {
        let [x, y] = [a, b].map(|nanos| ExactQuantity::from_nanos(nanos.into(), Format::Decimal));
        let expected = ExactQuantity::from_nanos(i128::from(a) * i128::from(b), Format::Decimal).units();
        prop_assert_eq!(x.saturating_mul(y).nanos(), expected);
    }

    #[test]
    fn whatever_is_accepted_is_ascii_with_a_digit(text in "[-+.0-9eEiKm é]{0,8}") {
        if text.parse::<ExactQuantity>().is_ok() {
            prop_assert!(text.bytes().all(|byte| byte.is_ascii_graphic()));
            prop_assert!(text.bytes().any(|byte| byte.is_ascii_digit()));
        }
    }
}

//! Tests of parsing, formatting and arithmetic, including responses recorded from Kubernetes.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::parse::ParseError;
use crate::quantity::{BINARY_SUFFIXES, Format, NANOS_PER_UNIT, Quantity};

fn parse_quantity(text: &str) -> Quantity {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn deserialize_quantity(value: Value) -> Quantity {
    serde_json::from_value(value).unwrap()
}

#[test]
fn parsing_and_formatting_match_kubernetes() {
    const TOO_LARGE: [&str; 2] = ["3e100", "123456789012345678901234567890"];
    const MISPRINTED_BY_KUBERNETES: [&str; 2] = ["1000E", "1000000000000000000000"];
    let rows: Vec<Value> =
        serde_json::from_str(include_str!("../fixtures/quantities.json")).unwrap();
    assert_eq!(rows.len(), 146);
    for row in rows {
        let canonical = row["canonical"].as_str();
        if let Some(number) = row["number"].as_str() {
            let parsed: Quantity = serde_json::from_str(number).unwrap();
            assert_eq!(parsed, parse_quantity(canonical.unwrap()), "{row}");
            continue;
        }
        let input = row["input"].as_str().unwrap();
        let parsed = input.parse::<Quantity>();
        match canonical {
            None => assert!(parsed.is_err_and(|error| error != ParseError::TooLarge), "{row}"),
            Some(_) if TOO_LARGE.contains(&input) => assert_eq!(parsed, Err(ParseError::TooLarge)),
            Some(_) if MISPRINTED_BY_KUBERNETES.contains(&input) => {
                assert_eq!(parse_quantity(input).to_string(), "1000E");
            }
            Some(canonical) => {
                assert_eq!(parsed, Ok(parse_quantity(canonical)), "{row}");
                // The API server preserves some input spellings, so only a changed spelling is
                // known to be canonical.
                if canonical != input {
                    assert_eq!(parse_quantity(input).to_string(), canonical, "{row}");
                }
                if let Some(hard) = row["hard"].as_str() {
                    assert_eq!(
                        parse_quantity(input).round_up_to_milli(),
                        parse_quantity(hard),
                        "{row}"
                    );
                }
            }
        }
    }
}

#[test]
fn parse_errors_suggest_a_fix() {
    for (text, expected) in [
        ("3GB", "did you mean G (1000^3) or Gi (1024^3)?"),
        ("3GiB", "did you mean Gi?"),
        ("3K", "did you mean k (1000) or Ki (1024)?"),
        ("5 Gi", "leave out the space"),
        ("1,000", "such as 2, 500m"),
        (" ", "cannot be empty"),
        ("1001E", "the largest quantity is 1e21"),
    ] {
        let message = text.parse::<Quantity>().unwrap_err().to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
}

#[test]
fn very_long_inputs_parse_exactly() {
    let zeros = "0".repeat(1_000_000);
    assert_eq!(parse_quantity(&format!("{zeros}1.{zeros}")), Quantity::ONE);
    assert_eq!(parse_quantity(&format!("1{zeros}e-1000000")), Quantity::ONE);
    assert_eq!(parse_quantity(&format!("1.{zeros}1Ki")).nanos(), 1024 * NANOS_PER_UNIT + 1);
    assert_eq!(parse_quantity("1e-2147483648").nanos(), 1);
    assert_eq!(parse_quantity("0e2147483647"), Quantity::ZERO);
    for text in ["1e2147483647", "1e-4294967287", &format!("1{zeros}")] {
        assert_eq!(text.parse::<Quantity>(), Err(ParseError::TooLarge));
    }
}

#[test]
fn oversize_amounts_in_objects_exceed_every_limit() {
    let oversize = deserialize_quantity(json!("3e100"));
    assert!(oversize > Quantity::MAX);
    assert_eq!(deserialize_quantity(json!(1e300)), oversize);
    assert_eq!(deserialize_quantity(json!("-3e100")), -oversize);
    assert_eq!(oversize + oversize + Quantity::ONE - oversize - oversize, Quantity::ONE);
    assert_eq!(deserialize_quantity(json!(oversize + oversize)), (oversize + oversize).clamped());
}

#[test]
fn json_numbers_deserialize_exactly() {
    assert_eq!(json!(deserialize_quantity(json!(0.1))), json!("100m"));
    assert_eq!(json!(deserialize_quantity(json!(-3))), json!("-3"));
    assert_eq!(deserialize_quantity(json!(-f64::MIN_POSITIVE)).nanos(), -1);
    let error = serde_json::from_value::<Quantity>(json!(true)).unwrap_err();
    assert!(error.to_string().contains("expected a quantity"), "{error}");
}

#[test]
fn a_sum_keeps_the_format_of_its_first_non_zero_term() {
    let sum =
        |terms: [&str; 3]| terms.into_iter().map(parse_quantity).sum::<Quantity>().to_string();
    assert_eq!(sum(["0", "1Mi", "1024k"]), "2024Ki");
    assert_eq!(sum(["0Gi", "1024k", "1Mi"]), "2072576");
    assert_eq!(sum(["7Ei", "7Ei", "2Ei"]), "18446744073709551616");
    assert_eq!(parse_quantity("2048").formatted_like(parse_quantity("1Gi")).to_string(), "2Ki");
}

#[test]
fn arithmetic_saturates() {
    let (max, min) = (Quantity::from_nanos(i128::MAX), Quantity::from_nanos(i128::MIN));
    assert_eq!(max + max, max);
    assert_eq!(min - max, min);
    assert_eq!(-min, max);
    assert_eq!(max.round_up_to_whole(), max);
    assert_eq!(min.to_string(), format!("{}n", i128::MIN));
}

fn generate_quantity(rng: &mut Rng) -> Quantity {
    let unit = [1, 1000_i128.pow(rng.u32(..8)), NANOS_PER_UNIT << (10 * rng.u32(..5))];
    let format = [Format::Decimal, Format::Binary, Format::Exponent][rng.usize(..3)];
    Quantity { nanos: rng.i128(-99_999_999..=99_999_999) * unit[rng.usize(..3)], format }
}

#[test]
fn format_and_parse_round_trip() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..20_000 {
        let quantity = generate_quantity(&mut rng);
        assert_eq!(parse_quantity(&quantity.to_string()), quantity);
    }
}

#[test]
fn addition_and_rounding_satisfy_algebraic_properties() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..20_000 {
        let [a, b, c] = [(); 3].map(|()| generate_quantity(&mut rng));
        assert_eq!((a + b) + c, a + (c + b));
        assert_eq!(a + b - b, a);
        assert_eq!(a < b, (a - b).is_negative());
        let whole = a.round_up_to_whole();
        assert!(whole.is_whole());
        assert!((0..NANOS_PER_UNIT).contains(&(whole.nanos.abs() - a.nanos.abs())));
        assert_eq!((-a).round_up_to_milli(), -a.round_up_to_milli());
    }
}

#[test]
fn fractions_match_exact_division() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..20_000 {
        let (whole, decimal_places, step) = (rng.u128(..1000), rng.u32(1..=14), rng.usize(..5));
        let denominator = 10_u128.pow(decimal_places);
        let fraction = rng.u128(..denominator);
        let text =
            format!("{whole}.{fraction:00$}{1}", decimal_places as usize, BINARY_SUFFIXES[step]);
        let numerator = ((whole * denominator + fraction) << (10 * step)) * 1_000_000_000;
        assert_eq!(parse_quantity(&text).nanos as u128, numerator.div_ceil(denominator), "{text}");
    }
}

#[test]
fn random_input_is_rejected_or_within_range() {
    let alphabet: Vec<char> = "00199..+-eEKiGmn é".chars().collect();
    let mut rng = Rng::with_seed(4);
    for _ in 0..50_000 {
        let text: String =
            (0..rng.usize(..9)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect();
        if let Ok(quantity) = text.parse::<Quantity>() {
            assert!((-Quantity::MAX..=Quantity::MAX).contains(&quantity), "{text}");
            assert_eq!(parse_quantity(&quantity.to_string()), quantity, "{text}");
        }
    }
}

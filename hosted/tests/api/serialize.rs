//! serde, in a text format with named fields and in a binary one without.

use crate::{counting, on_each_device};
use libtensor::{Context, DType, Dyn, ElementType, Result, Tensor};
use serde::de::DeserializeSeed;

fn parse<'c, T: ElementType>(cx: &'c Context, json: &str) -> Result<Tensor<'c, T>, String> {
    cx.tensor_seed()
        .deserialize(&mut serde_json::Deserializer::from_str(json))
        .map_err(|error| error.to_string())
}

#[test]
fn views_make_a_round_trip() {
    on_each_device(|cx| {
        let x = cx.from_slice(&[2, 2], &[1i16, 2, 3, -1])?.transpose(0, 1)?;
        let json = serde_json::to_string(&x).unwrap();
        assert_eq!(json, r#"{"version":1,"dtype":"i16","shape":[2,2],"values":[1,0,3,0,2,0,255,255]}"#);
        assert_eq!(parse::<i16>(cx, &json).unwrap().to_array()?, [1, 3, 2, -1]);

        let long = counting(cx, &[5, 64])?;
        for x in [long.at(1..)?.into_dyn(), long.at(..0)?.into_dyn(), long.cast_dyn(DType::Q8_0)?] {
            let sorted = serde_json::to_value(&x).unwrap();
            assert!(cx.tensor_seed::<Dyn>().deserialize(sorted).unwrap().same_contents(&x)?);
            let bytes = postcard::to_allocvec(&x).unwrap();
            let binary = &mut postcard::Deserializer::from_bytes(&bytes);
            assert!(cx.tensor_seed::<Dyn>().deserialize(binary).unwrap().same_contents(&x)?);
        }
        assert!(
            serde_json::to_string(&cx.empty::<u8>(&[1])?).unwrap_err().to_string().contains("never written")
        );
        Ok(())
    });
}

#[test]
fn bad_input_is_named() -> Result<()> {
    let cx = libtensor::context()?;
    let good = r#"{"version":1,"dtype":"u8","shape":[2],"values":[1,2]}"#;
    for (old, new, cause) in [
        (":1,", ":2,", "version 2 is unknown"),
        (r#""version":1,"#, "", "missing field `version`"),
        (r#""dtype":"u8","#, "", "must come before"),
        (r#""dtype""#, r#""type""#, "unknown field `type`"),
        (r#""values""#, r#""shape""#, "duplicate field `shape`"),
        ("u8", "u7", "an element type"),
        ("u8", "i8", "the tensor is i8, not u8"),
        ("[2]", "[1]", "invalid length 2"),
        ("[2]", "[1000000,1000000]", "invalid length 2"),
        ("[2]", "[1,1,1,1,1,1,2]", "at most 6 sizes"),
    ] {
        let message = parse::<u8>(&cx, &good.replace(old, new)).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(cx.counters()?.tensors, 0);
    Ok(())
}

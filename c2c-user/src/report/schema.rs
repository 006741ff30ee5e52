//! Keeps `docs/snapshot.schema.json` equal to what the snapshot's types say.

use std::borrow::Cow;
use std::path::Path;

use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};

use super::Snapshot;
use crate::model::{Address, Text};

impl JsonSchema for Address {
    fn schema_name() -> Cow<'static, str> {
        "Address".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "pattern": "^0x[0-9a-f]{1,16}$" })
    }
}

impl JsonSchema for Text {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

#[test]
fn the_published_schema_is_that_of_the_types() {
    // Strict validators refuse formats such as `uint64`, and the defaults are all empty.
    let plain = RecursiveTransform(|schema: &mut Schema| {
        schema.remove("format");
        schema.remove("default");
    });
    let generator = SchemaSettings::draft2020_12().with_transform(plain).into_generator();
    let schema = generator.into_root_schema_for::<Snapshot>();
    let schema = serde_json::to_string_pretty(&schema).unwrap() + "\n";
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/snapshot.schema.json");
    if std::env::var_os("INSTA_UPDATE").is_some_and(|mode| mode == "always") {
        std::fs::write(&path, &schema).unwrap();
    }
    let published = std::fs::read_to_string(path).unwrap();
    assert!(published == schema, "run `INSTA_UPDATE=always cargo test --lib schema` to renew it");
}

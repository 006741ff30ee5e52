//! Keeps `docs/snapshot.schema.json` equal to what the snapshot's types say.

use std::path::Path;

use schemars::transform::RecursiveTransform;
use schemars::{Schema, generate::SchemaSettings};

use crate::format::Snapshot;

#[test]
fn the_published_schema_is_that_of_the_types() {
    // Strict validators refuse formats such as `uint64`, and the defaults are all empty.
    let plain = RecursiveTransform(|schema: &mut Schema| {
        schema.remove("format");
        schema.remove("default");
    });
    let generator = SchemaSettings::draft2020_12().with_transform(plain).into_generator();
    let mut schema = generator.into_root_schema_for::<Snapshot>().to_value();
    // The fields are described once, in the report's types.
    let described = schemars::schema_for!(c2c_report::Report).to_value();
    for path in ["", "/$defs/Finding", "/$defs/Line", "/$defs/Access"] {
        let (own, inner) = (schema.pointer_mut(path).unwrap(), described.pointer(path).unwrap());
        own["description"] = inner["description"].clone();
        for (name, property) in own["properties"].as_object_mut().unwrap() {
            if let Some(text) = inner["properties"][name].get("description") {
                property["description"] = text.clone();
            }
        }
    }
    let schema = serde_json::to_string_pretty(&schema).unwrap() + "\n";
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../docs/snapshot.schema.json");
    if std::env::var_os("INSTA_UPDATE").is_some_and(|mode| mode == "always") {
        std::fs::write(&path, &schema).unwrap();
    }
    let published = std::fs::read_to_string(path).unwrap();
    assert!(
        published == schema,
        "run `INSTA_UPDATE=always cargo test -p c2c-snapshot schema` to renew it"
    );
}

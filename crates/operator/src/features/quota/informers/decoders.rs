//! The two ways to decode a counted object.

use plimsoll_policy::objects::cost::{CostSource, CountedObject, Metadata};
use plimsoll_runtime::informer::Versioned;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

pub(super) trait ObjectDecoder: Versioned {
    type Source: CostSource;

    /// Returns only the metadata if the other fields cannot be decoded.
    fn cost_source(&self) -> Result<&Self::Source, &Metadata>;

    fn json(&self) -> Option<&str>;

    fn metadata(&self) -> &Metadata {
        self.cost_source().map_or_else(|metadata| metadata, CostSource::metadata)
    }
}

/// Decodes in one pass, for a resource that no custom quota evaluates.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct CostOnly<S>(S);

impl<S: CostSource> Versioned for CostOnly<S> {
    fn raw_resource_version(&self) -> &str {
        &self.0.metadata().resource_version
    }
}

impl<S: CostSource> ObjectDecoder for CostOnly<S> {
    type Source = S;

    fn cost_source(&self) -> Result<&S, &Metadata> {
        Ok(&self.0)
    }

    fn json(&self) -> Option<&str> {
        None
    }
}

/// Also keeps the object's JSON text, until the custom quotas have evaluated it.
pub(crate) struct WithJson<S> {
    cost_source: Result<S, CountedObject>,
    pub json: Box<RawValue>,
}

impl<S: CostSource> WithJson<S> {
    pub(crate) fn metadata(&self) -> &Metadata {
        ObjectDecoder::metadata(self)
    }
}

impl<'de, S: CostSource> Deserialize<'de> for WithJson<S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let cost_source = match serde_json::from_str(json.get()) {
            Ok(cost_source) => Ok(cost_source),
            Err(_) => Err(serde_json::from_str(json.get()).map_err(D::Error::custom)?),
        };
        Ok(Self { cost_source, json })
    }
}

impl<S: CostSource> Versioned for WithJson<S> {
    fn raw_resource_version(&self) -> &str {
        &self.metadata().resource_version
    }
}

impl<S: CostSource> ObjectDecoder for WithJson<S> {
    type Source = S;

    fn cost_source(&self) -> Result<&S, &Metadata> {
        self.cost_source.as_ref().map_err(CostSource::metadata)
    }

    fn json(&self) -> Option<&str> {
        Some(self.json.get())
    }
}

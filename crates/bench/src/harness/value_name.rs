//! Prints and serializes command-line values.

/// Implements `Display` and `Serialize` with the name of the value on the command line.
macro_rules! impl_value_name {
    ($name:ty) => {
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(self.to_possible_value().ok_or(std::fmt::Error)?.get_name())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}
pub(crate) use impl_value_name;

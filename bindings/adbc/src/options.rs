//! What the options of databases, connections and statements have in common.

use adbc_core::error::{Error, Result, Status};
use adbc_core::options::OptionValue;

use crate::error::error;

/// The setting that an option such as `silt.memory_limit` names.
pub fn setting(option: &str) -> Result<&str> {
    option.strip_prefix("silt.").ok_or_else(|| unknown(option))
}

pub fn text(value: OptionValue) -> Result<String> {
    match value {
        OptionValue::String(text) => Ok(text),
        OptionValue::Int(number) => Ok(number.to_string()),
        _ => Err(error(Status::InvalidArguments, "an option takes a string or an integer")),
    }
}

pub fn unknown(option: &str) -> Error {
    error(Status::NotImplemented, format!("unknown option \"{option}\""))
}

pub fn unset(option: &str) -> Error {
    error(Status::NotFound, format!("option \"{option}\" has no value of this type"))
}

/// The getters of `Optionable` for types that no option has.
macro_rules! only_strings {
    () => {
        fn get_option_bytes(&self, key: Self::Option) -> Result<Vec<u8>> {
            Err($crate::options::unset(key.as_ref()))
        }

        fn get_option_int(&self, key: Self::Option) -> Result<i64> {
            Err($crate::options::unset(key.as_ref()))
        }

        fn get_option_double(&self, key: Self::Option) -> Result<f64> {
            Err($crate::options::unset(key.as_ref()))
        }
    };
}
pub(crate) use only_strings;

//! `s3://` URLs, with the usual `AWS_*` environment variables.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path;
use object_store::{ObjectStore, RetryConfig};

use crate::{Error, Result};

/// Set to `true` to allow credentials from the instance or container that Silt runs in.
const INSTANCE_CREDENTIALS: &str = "SILT_INSTANCE_CREDENTIALS";

/// `message` with the credentials blanked. A server that refuses a request may quote it.
pub(crate) fn without_secrets(message: String) -> String {
    let names = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_ACCESS_KEY_ID"];
    let secrets = names.into_iter().filter_map(|name| Some((name, std::env::var(name).ok()?)));
    secrets
        .filter(|(_, secret)| !secret.is_empty())
        .fold(message, |message, (name, secret)| message.replace(&secret, &format!("${name}")))
}

/// The bucket that `url` names, and the path inside it.
pub(crate) fn open(url: &str) -> Result<(Arc<dyn ObjectStore>, Path)> {
    let Some(rest) = url.strip_prefix("s3://") else {
        return Err(Error::unsupported("the only URLs that Silt opens are s3://bucket/prefix"));
    };
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    if bucket.is_empty() || bucket.contains(['@', ':']) || rest.contains('?') {
        // The URL is not repeated, as it may hold a secret.
        return Err(Error::invalid(
            "an S3 URL is s3://bucket/prefix; credentials go in AWS_* variables",
        ));
    }
    let retry = RetryConfig { retry_timeout: Duration::from_secs(30), ..RetryConfig::default() };
    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);

    // Without keys, the client would ask the instance metadata address for some.
    let has = |key| builder.get_config_value(&key).is_some();
    let has_keys = has(Key::AccessKeyId) && has(Key::SecretAccessKey);
    if !has_keys && !std::env::var(INSTANCE_CREDENTIALS).is_ok_and(|allowed| allowed == "true") {
        let advice = format!(
            "no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
             or {INSTANCE_CREDENTIALS}=true to use this machine's role"
        );
        return Err(Error::io("open", url, advice));
    }
    check_sendable(&builder).map_err(|problem| Error::invalid(format!("{url}: {problem}")))?;
    let prefix = Path::parse(prefix).map_err(|e| Error::invalid(format!("{url}: {e}")))?;
    Ok((Arc::new(builder.build().map_err(|e| Error::io("open", url, e))?), prefix))
}

/// The client panics on what it cannot put into a request, and its errors repeat the endpoint.
fn check_sendable(builder: &AmazonS3Builder) -> Result<(), String> {
    let keys = [Key::Bucket, Key::Region, Key::Endpoint, Key::AccessKeyId, Key::Token];
    for key in keys {
        let Some(value) = builder.get_config_value(&key) else { continue };
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let valid = match key {
            Key::Bucket | Key::Region => value.chars().all(is_plain),
            Key::Endpoint => value
                .strip_prefix("https://")
                .or(value.strip_prefix("http://"))
                .is_some_and(|rest| rest.chars().all(|c| is_plain(c) || ":/[]".contains(c))),
            _ => value.chars().all(|c| c.is_ascii_graphic()),
        };
        if !valid {
            return Err(format!("{} is malformed, or holds a password", key.as_ref()));
        }
    }
    Ok(())
}

//! `s3://` URLs, with the usual `AWS_*` environment variables.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path;
use object_store::{BackoffConfig, ClientConfigKey, ObjectStore, RetryConfig};

use super::transport::Connector;
use crate::error::{Error, Result};

/// Set to `true` to allow credentials from the instance or container that Silt runs in.
const INSTANCE_CREDENTIALS: &str = "SILT_INSTANCE_CREDENTIALS";

/// For how long a failing request is tried again, and the longest pause between two attempts.
pub(super) const RETRY_PERIOD: Duration = Duration::from_secs(30);
pub(super) const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// `message` with the credentials blanked. A server that refuses a request may quote it.
pub(crate) fn without_secrets(message: String) -> String {
    let names = [
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AWS_ACCESS_KEY_ID",
        "AWS_SSE_CUSTOMER_KEY_BASE64",
        "AWS_PROXY_URL",
    ];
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
    let retry = RetryConfig {
        backoff: BackoffConfig { max_backoff: LONGEST_PAUSE, ..BackoffConfig::default() },
        // The time for retries runs out long before this many are made.
        max_retries: 1000,
        retry_timeout: RETRY_PERIOD,
    };
    let builder = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_retry(retry)
        .with_http_connector(Connector);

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
    Ok((
        Arc::new(
            builder.build().map_err(|e| Error::io("open", url, without_secrets(e.to_string())))?,
        ),
        prefix,
    ))
}

/// The client panics on what it cannot put into a request, and its errors repeat its addresses.
fn check_sendable(builder: &AmazonS3Builder) -> Result<(), String> {
    type IsValid = fn(&str) -> bool;
    let checks: [(Key, &str, IsValid); 11] = [
        (Key::Bucket, "the bucket's name", is_name),
        (Key::Region, "AWS_REGION", is_name),
        (Key::Endpoint, "AWS_ENDPOINT_URL", is_address),
        (Key::S3Endpoint, "AWS_ENDPOINT_URL_S3", is_address),
        (Key::StsEndpoint, "AWS_ENDPOINT_URL_STS", is_address),
        (Key::MetadataEndpoint, "AWS_METADATA_ENDPOINT", is_address),
        (Key::ContainerCredentialsFullUri, "AWS_CONTAINER_CREDENTIALS_FULL_URI", is_address),
        (Key::ContainerCredentialsRelativeUri, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", is_word),
        (Key::Client(ClientConfigKey::ProxyUrl), "AWS_PROXY_URL", is_word),
        (Key::AccessKeyId, "AWS_ACCESS_KEY_ID", is_word),
        (Key::Token, "AWS_SESSION_TOKEN", is_word),
    ];
    for (key, name, is_valid) in checks {
        if builder.get_config_value(&key).is_some_and(|value| !is_valid(&value)) {
            return Err(format!("{name} is malformed, or holds a password"));
        }
    }
    Ok(())
}

fn is_word(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_graphic())
}

fn is_name(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}

/// A host and perhaps a path, with no user, password or query.
fn is_address(text: &str) -> bool {
    let rest = text.strip_prefix("https://").or(text.strip_prefix("http://"));
    rest.is_some_and(|rest| !rest.starts_with('/') && rest.split([':', '/', '[', ']']).all(is_name))
        && url::Url::parse(text).is_ok()
}

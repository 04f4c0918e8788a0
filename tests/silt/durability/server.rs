//! An S3 server on loopback: s3s-fs in this process, or the MinIO program that `SILT_MINIO` names.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use hyper_util::rt::{TokioExecutor, TokioIo};
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsAuthorizer, AwsCredential};
use object_store::client::{HttpConnector, HttpRequest, HttpRequestBody, ReqwestConnector};
use object_store::{ClientOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use s3s::access::{S3Access, S3AccessContext};
use s3s::dto::PutObjectInput;
use s3s::{S3Request, S3Result, s3_error};
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub const KEY: &str = "key-of-the-tests";
pub const SECRET: &str = "secret-of-the-tests";
/// A key that may only read. Only s3s-fs has it.
pub const READER: &str = "key-of-a-reader";

/// A way in which s3s-fs can be made to misbehave.
#[derive(Clone, Copy, PartialEq)]
pub enum Quirk {
    None,
    IgnoresCreateOnly,
    /// Refuses every request and quotes its headers, as S3 does for a wrong signature.
    QuotesRequests,
    /// Answers every third request with "slow down".
    Throttles,
}

pub struct Server {
    pub endpoint: String,
    runtime: Runtime,
    minio: Option<Child>,
    data: TempDir,
}

impl Server {
    /// With an empty bucket named `bucket`.
    pub fn start() -> Self {
        let Ok(program) = std::env::var("SILT_MINIO") else { return Self::with(Quirk::None) };
        let (mut server, listener) = Self::prepare();
        let address = listener.local_addr().unwrap().to_string();
        drop(listener);
        let mut minio = Command::new(program);
        minio.args(["server", "--quiet", "--address", &address]).arg(server.data.path());
        minio.env("MINIO_ROOT_USER", KEY).env("MINIO_ROOT_PASSWORD", SECRET);
        minio.env("MINIO_BROWSER", "off").env("MINIO_UPDATE", "off");
        minio.env("HOME", server.data.path().join(".home")).stdout(Stdio::null());
        server.minio = Some(minio.spawn().unwrap());
        let deadline = Instant::now() + Duration::from_secs(120);
        while let Err(error) = server.try_list("") {
            assert!(Instant::now() < deadline, "MinIO did not start: {error}");
        }
        server
    }

    /// Always s3s-fs.
    pub fn with(quirk: Quirk) -> Self {
        let (server, listener) = Self::prepare();
        let files = s3s_fs::FileSystem::new(server.data.path()).unwrap();
        let mut service = s3s::service::S3ServiceBuilder::new(files);
        let mut keys = s3s::auth::SimpleAuth::from_single(KEY, SECRET);
        keys.register(READER.into(), SECRET.into());
        service.set_auth(keys);
        service.set_access(AccessRules { quirk, puts: Arc::default(), requests: 0.into() });
        let service = service.build();
        listener.set_nonblocking(true).unwrap();
        server.runtime.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                let http = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
                tokio::spawn(
                    http.serve_connection(TokioIo::new(socket), service.clone()).into_owned(),
                );
            }
        });
        server
    }

    fn prepare() -> (Self, TcpListener) {
        let (data, listener) = (TempDir::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        std::fs::create_dir(data.path().join("bucket")).unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        (Self { endpoint, runtime: Runtime::new().unwrap(), minio: None, data }, listener)
    }

    /// The program, set up for this server. If it looked for instance credentials, it would ask here.
    pub fn silt(&self) -> Command {
        let mut command = super::silt();
        command
            .env("AWS_ENDPOINT_URL", &self.endpoint)
            .env("AWS_METADATA_ENDPOINT", &self.endpoint);
        command.env("AWS_ACCESS_KEY_ID", KEY).env("AWS_SECRET_ACCESS_KEY", SECRET);
        command.env("AWS_ALLOW_HTTP", "true");
        command
    }

    pub fn client(&self) -> AmazonS3 {
        let builder = AmazonS3Builder::new().with_endpoint(&self.endpoint).with_allow_http(true);
        let builder = builder.with_access_key_id(KEY).with_secret_access_key(SECRET);
        builder.with_bucket_name("bucket").build().unwrap()
    }

    pub fn put(&self, key: &str, bytes: Vec<u8>) {
        self.runtime.block_on(self.client().put(&key.into(), bytes.into())).unwrap();
    }

    pub fn get(&self, key: &str) -> Vec<u8> {
        let get = async { self.client().get(&key.into()).await?.bytes().await };
        self.runtime.block_on(get).unwrap().into()
    }

    pub fn delete(&self, key: &str) {
        self.runtime.block_on(self.client().delete(&key.into())).unwrap();
    }

    /// Makes a folder as a console does, with an empty object whose key ends in a slash.
    pub fn make_folder(&self, name: &str) {
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.method_mut() = "PUT".parse().unwrap();
        *request.uri_mut() = format!("{}/bucket/{name}/", self.endpoint).parse().unwrap();
        request.headers_mut().insert("content-length", 0.into());
        let keys = AwsCredential { key_id: KEY.into(), secret_key: SECRET.into(), token: None };
        AwsAuthorizer::new(&keys, "s3", "us-east-1").authorize(&mut request, None);
        let options = ClientOptions::new().with_allow_http(true);
        let client = ReqwestConnector::default().connect(&options).unwrap();
        assert!(self.runtime.block_on(client.execute(request)).unwrap().status().is_success());
    }

    /// The keys under `prefix`.
    pub fn list(&self, prefix: &str) -> Vec<String> {
        self.try_list(prefix).unwrap().iter().map(|object| object.location.to_string()).collect()
    }

    fn try_list(&self, prefix: &str) -> object_store::Result<Vec<ObjectMeta>> {
        self.runtime.block_on(self.client().list(Some(&prefix.into())).try_collect())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(minio) = &mut self.minio {
            minio.kill().unwrap();
            minio.wait().unwrap();
        }
    }
}

struct AccessRules {
    quirk: Quirk,
    puts: Arc<tokio::sync::Mutex<()>>,
    requests: std::sync::atomic::AtomicU32,
}

#[async_trait::async_trait]
impl S3Access for AccessRules {
    async fn check(&self, request: &mut S3AccessContext<'_>) -> S3Result<()> {
        let number = self.requests.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let may_write = request.credentials().is_some_and(|given| given.access_key == KEY);
        match self.quirk {
            Quirk::QuotesRequests => {
                Err(s3_error!(AccessDenied, "you sent {:?}", request.headers()))
            }
            Quirk::Throttles if number % 3 == 2 => Err(s3_error!(SlowDown)),
            _ if may_write || request.method().is_safe() => Ok(()),
            _ => Err(s3_error!(AccessDenied)),
        }
    }

    /// s3s-fs checks `If-None-Match` without a lock, so puts take turns. The body is read first, or a
    /// paused client would hold up the others.
    async fn put_object(&self, request: &mut S3Request<PutObjectInput>) -> S3Result<()> {
        if self.quirk == Quirk::IgnoresCreateOnly {
            request.input.if_none_match = None;
        }
        if let Some(body) = request.input.body.take() {
            let parts: Vec<_> = body.try_collect().await.map_err(|_| s3_error!(IncompleteBody))?;
            request.input.body = Some(s3s::Body::from(parts.concat()).into());
        }
        request.extensions.insert(Arc::new(self.puts.clone().lock_owned().await));
        Ok(())
    }
}

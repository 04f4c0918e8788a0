//! A proxy on loopback in front of the S3 server, which notes requests and makes them go wrong.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::server::Server;

#[derive(Clone, Copy)]
pub enum Fate {
    Pass,
    /// Answers with this status, and asks the server nothing.
    Refuse(u16),
    /// Closes the connection before the server has the request, or after it has carried it out.
    DropRequest,
    DropReply,
    /// Never answers, though the server has carried the request out.
    Hang,
    /// Passes on so many bytes of the request in each second.
    Slow(usize),
}

/// Decides by a request's first line, such as `PUT /bucket/db/SILT HTTP/1.1`.
type Rule = Box<dyn FnMut(&str) -> Fate + Send>;

pub struct Proxy<'a> {
    server: &'a Server,
    endpoint: String,
    state: Arc<Mutex<(Rule, Vec<String>)>>,
}

impl<'a> Proxy<'a> {
    pub fn before(server: &'a Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let rule: Rule = Box::new(|_| Fate::Pass);
        let state = Arc::new(Mutex::new((rule, Vec::new())));
        let (shared, upstream) = (state.clone(), server.endpoint.replace("http://", ""));
        std::thread::spawn(move || {
            for client in listener.incoming().map(Result::unwrap) {
                let (state, upstream) = (shared.clone(), upstream.clone());
                // A client may leave at any moment, and that is no failure of the test.
                std::thread::spawn(move || serve(client, &upstream, &state).ok());
            }
        });
        Self { server, endpoint, state }
    }

    /// The program, set up to reach the server through this proxy.
    pub fn silt(&self) -> Command {
        let mut command = self.server.silt();
        command.env("AWS_ENDPOINT_URL", &self.endpoint);
        command
    }

    pub fn follow(&self, rule: impl FnMut(&str) -> Fate + Send + 'static) {
        self.state.lock().0 = Box::new(rule);
    }

    /// The first lines of the requests since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().1)
    }
}

/// Serves one request, and tells both sides that the connection ends with it.
fn serve(client: TcpStream, upstream: &str, state: &Mutex<(Rule, Vec<String>)>) -> io::Result<()> {
    let mut input = BufReader::new(&client);
    let mut head = Vec::new();
    for line in input.by_ref().lines() {
        match line? {
            line if line.is_empty() => break,
            line => head.push(line),
        }
    }
    let Some(first) = head.first() else { return Ok(()) };
    let fate = {
        let (rule, requests) = &mut *state.lock();
        requests.push(first.clone());
        rule(first)
    };
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    let piece = if let Fate::Slow(rate) = fate { rate / 10 } else { usize::MAX };
    for piece in body.chunks_mut(piece) {
        input.read_exact(piece)?;
        if matches!(fate, Fate::Slow(_)) {
            std::thread::sleep(Duration::from_millis(100));
        }
    }
    let reply = match fate {
        Fate::DropRequest => return Ok(()),
        Fate::Refuse(status) => {
            format!("HTTP/1.1 {status} No\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").into()
        }
        _ => {
            let (mut server, mut reply) = (TcpStream::connect(upstream)?, Vec::new());
            let head = format!("{}\r\nconnection: close\r\n\r\n", head.join("\r\n"));
            server.write_all(&[head.as_bytes(), &body].concat())?;
            server.read_to_end(&mut reply)?;
            reply
        }
    };
    match fate {
        Fate::DropReply => Ok(()),
        Fate::Hang => input.read_to_end(&mut Vec::new()).map(drop),
        _ => (&client).write_all(&reply),
    }
}

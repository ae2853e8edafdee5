//! Where a scheduler listens.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use tonic::transport::Endpoint;

/// A peer that is silent for this long is lost.
const PATIENCE: Duration = Duration::from_secs(15);

/// A host and a port.
#[derive(Clone, Debug)]
pub struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) endpoint: Box<Endpoint>,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (host, port) =
                text.rsplit_once(':').filter(|it| !it.0.is_empty() && !it.0.contains(['/', '@']))?;
            let endpoint = Endpoint::from_shared(format!("http://{text}")).ok()?.connect_timeout(PATIENCE);
            let endpoint = endpoint.http2_keep_alive_interval(PATIENCE / 3).keep_alive_timeout(PATIENCE);
            Some(Self { host: host.into(), port: port.parse().ok()?, endpoint: Box::new(endpoint) })
        };
        parse().ok_or("expected HOST:PORT, such as 127.0.0.1:50050")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

//! Finds the objects that an address stands for, with the settings of the environment.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::path::Path;
use object_store::{ClientOptions, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};

use super::local::is_data;
use super::pipe::Pipe;
use super::remote::{Object, Pending, Store};
use super::{Input, Piece, Place};
use crate::error::{Cause, reading};
use crate::{Error, Result};

const SCHEMES: &[&str] = &["s3", "s3a", "gs", "az", "azure", "abfs", "abfss", "http", "https"];
const WILDCARDS: [char; 3] = ['*', '?', '['];

/// Whether a path is the address of something in an object store or on the web.
pub fn is_url(path: &str) -> bool {
    path.split_once("://").is_some_and(|(scheme, _)| SCHEMES.contains(&scheme))
}

/// A path without the password or the signature that an address may hold.
pub fn without_secrets(path: &str) -> String {
    let Some((scheme, rest)) = path.split_once("://") else { return path.into() };
    let rest = if scheme.starts_with("http") { rest.split(['?', '#']).next().unwrap_or(rest) } else { rest };
    let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    // In Azure's own scheme, the container stands where a user would.
    let host = if scheme.starts_with("abfs") { host } else { host.rsplit('@').next().unwrap_or(host) };
    format!("{scheme}://{host}{path}")
}

/// A library's message without `secrets`, and without those of the addresses in it.
pub(super) fn hide(text: &str, secrets: &[String]) -> String {
    let words: Vec<_> = text.split(' ').map(|word| without_secrets(word.trim_start_matches('('))).collect();
    secrets.iter().fold(words.join(" "), |text, secret| text.replace(secret, "***"))
}

fn secrets() -> Vec<String> {
    let is_secret = |name: &str| {
        ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|it| name.starts_with(it))
            && ["KEY", "SECRET", "TOKEN", "SAS"].iter().any(|it| name.contains(it))
    };
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    variables.filter(|(name, value)| is_secret(name) && value.len() > 4).map(|(_, value)| value).collect()
}

fn connect(scheme: &str, url: &str) -> object_store::Result<Box<dyn ObjectStore>> {
    let retry =
        RetryConfig { max_retries: 6, retry_timeout: Duration::from_secs(120), ..RetryConfig::default() };
    // Plain HTTP is used only where the address or an endpoint asks for it.
    Ok(match scheme {
        "s3" | "s3a" => Box::new(
            AmazonS3Builder::from_env().with_url(url).with_allow_http(true).with_retry(retry).build()?,
        ),
        "gs" => Box::new(GoogleCloudStorageBuilder::from_env().with_url(url).with_retry(retry).build()?),
        "http" | "https" => {
            let client = ClientOptions::new().with_allow_http(scheme == "http").with_timeout_disabled();
            Box::new(HttpBuilder::new().with_url(url).with_client_options(client).with_retry(retry).build()?)
        }
        _ => Box::new(
            MicrosoftAzureBuilder::from_env()
                .with_url(url)
                .with_allow_http(true)
                .with_retry(retry)
                .build()?,
        ),
    })
}

fn store_at(scheme: &str, url: &str) -> Result<Arc<Store>, Cause> {
    let objects = connect(scheme, url).map_err(|it| hide(&it.to_string(), &secrets()))?;
    Ok(Arc::new(Store { objects, secrets: secrets() }))
}

/// The object that [`find`] gave this name. Makes no request.
pub(super) fn object_named(
    name: &str,
    piece: &Piece,
    connected: &mut HashMap<String, Arc<Store>>,
) -> Result<Arc<Object>, Cause> {
    let (scheme, rest) = name.split_once("://").ok_or("it is no address")?;
    let (bucket, location) = rest.split_once('/').unwrap_or((rest, ""));
    let root = format!("{scheme}://{bucket}");
    if !connected.contains_key(&root) {
        connected.insert(root.clone(), store_at(scheme, &root)?);
    }
    let meta = ObjectMeta {
        location: Path::parse(location)?,
        size: piece.len,
        e_tag: Some(piece.version.clone()).filter(|tag| !tag.is_empty()),
        last_modified: Default::default(),
        version: None,
    };
    Ok(Arc::new(Object { store: Arc::clone(&connected[&root]), meta }))
}

pub(super) fn find(url: &str, temp_dir: &std::path::Path) -> Result<Vec<Input>> {
    let name = without_secrets(url);
    let inputs = reading(&name, || {
        let (scheme, rest) = url.split_once("://").expect("an address");
        let (bucket, pattern) = rest.split_once('/').unwrap_or((rest, ""));
        let is_web = scheme.starts_with("http");
        if !is_web && !scheme.starts_with("abfs") && bucket.contains('@') {
            return Err("credentials belong in the environment, not in the address".into());
        }
        let root = format!("{scheme}://{bucket}");
        let store = store_at(scheme, if is_web { url } else { &root })?;
        if is_web {
            return Ok(vec![Input::new(name.clone(), on_the_web(store, temp_dir)?)]);
        }
        let input = |meta: ObjectMeta| {
            let name = format!("{root}/{}", meta.location);
            Input::new(name, Place::Remote(Arc::new(Object { store: Arc::clone(&store), meta })))
        };
        Ok(list(&store, pattern.trim_end_matches('/'))?.into_iter().map(input).collect())
    })?;
    if inputs.is_empty() { Err(Error::NoFiles(name)) } else { Ok(inputs) }
}

/// The object of this name, or else those that match it or lie below a match.
fn list(store: &Arc<Store>, pattern: &str) -> Result<Vec<ObjectMeta>, Cause> {
    let parts: Vec<_> = pattern.split('/').filter(|part| !part.is_empty()).collect();
    let fixed = parts.iter().take_while(|part| !part.contains(WILDCARDS)).count();
    let (prefix, is_name) = (Path::parse(parts[..fixed].join("/"))?, fixed == parts.len() && fixed > 0);
    let glob = (fixed < parts.len()).then(|| glob::Pattern::new(&parts[fixed..].join("/"))).transpose()?;
    let store = Arc::clone(store);
    let listing = Pending::start(async move {
        let is_wanted = |meta: &ObjectMeta| {
            let below = meta.location.as_ref()[prefix.as_ref().len()..].trim_start_matches('/');
            let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
            let mut ends = below.match_indices('/').map(|(end, _)| end).chain([below.len()]);
            let matches =
                glob.as_ref().is_none_or(|glob| ends.any(|end| glob.matches_with(&below[..end], options)));
            matches && !below.is_empty() && below.split('/').all(is_data)
        };
        let named = if is_name { Some(store.objects.head(&prefix).await) } else { None };
        let found = match named {
            Some(Ok(meta)) if meta.size > 0 => Ok(vec![meta]),
            Some(Err(error)) if !matches!(error, object_store::Error::NotFound { .. }) => Err(error),
            _ => {
                store
                    .objects
                    .list(Some(&prefix))
                    .try_filter(|it| std::future::ready(is_wanted(it)))
                    .try_collect()
                    .await
            }
        };
        found.map_err(|error| store.failure(error))
    });
    let mut found: Vec<ObjectMeta> = listing?.wait()??;
    // Some programs mark each folder with an empty object.
    found.retain(|meta| meta.size > 0 || crate::Format::of_name(meta.location.as_ref()).is_some());
    found.sort_unstable_by(|a, b| a.location.cmp(&b.location));
    Ok(found)
}

/// An object, if the server sends ranges, and a pipe if not. A signed address allows only GET.
fn on_the_web(store: Arc<Store>, temp_dir: &std::path::Path) -> io::Result<Place> {
    let get = |range: Option<std::ops::Range<u64>>| {
        let (store, options) =
            (Arc::clone(&store), GetOptions { range: range.map(Into::into), ..GetOptions::default() });
        Pending::start(async move { store.objects.get_opts(&Path::default(), options).await })?.wait()
    };
    let whole = match get(Some(0..1))? {
        Ok(first) => return Ok(Place::Remote(Arc::new(Object { meta: first.meta, store }))),
        Err(object_store::Error::NotSupported { .. }) => get(None)?,
        failed => failed,
    };
    let chunks = Some(whole.map_err(|error| store.failure(error))?.into_stream());
    Ok(Place::Pipe(Pipe::new(Box::new(Download { store, chunks, chunk: Bytes::new() }), temp_dir)))
}

struct Download {
    store: Arc<Store>,
    chunks: Option<BoxStream<'static, object_store::Result<Bytes>>>,
    chunk: Bytes,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty()
            && let Some(chunks) = self.chunks.take()
            && let (Some(chunk), rest) = Pending::start(chunks.into_future())?.wait()?
        {
            self.chunks = Some(rest);
            self.chunk = chunk.map_err(|error| self.store.failure(error))?;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

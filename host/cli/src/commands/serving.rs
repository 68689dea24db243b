//! The commands that run until they are stopped: `serve`, `dev` and `mcp`.

use std::{
    convert::Infallible, future::pending, io::IsTerminal, os::unix::fs::DirBuilderExt, path::Path, sync::Arc,
    time::Duration,
};

use loom_api::operations::{Deploy, Offers};
use loom_server::{Collector, Mcp, Server, Settings};
use tokio::net::TcpListener;

use super::Loom;
use crate::{Exit, Halt, args::Listen, input, terminal, watching::Snapshot};

const BODY_MEMORY: usize = 256 << 20;

impl Loom<'_> {
    /// Runs everything, listening and deploying what is at `watched` if those are given.
    pub(super) async fn serve(
        &mut self,
        listen: Option<Listen>,
        watched: Option<&Path>,
        server: &mut Option<Arc<Server>>,
    ) -> Result<Exit, Halt> {
        if let Some(path) = watched.filter(|path| !input::manifest_at(path).unwrap_or(path.into()).exists()) {
            input::bundle(path, &self.limits().await?)?;
        }
        self.create_data_folder().await?;
        let listener = match listen {
            Some(options) => Some(self.listen(options, server).await?),
            None => None,
        };
        let run = async {
            match (server.as_ref().zip(listener), self.client.api()) {
                (Some((server, listener)), _) => server.run(listener).await,
                (None, Some(api)) => api.serve().await,
                (None, None) => pending().await,
            }
        };
        let watch = async {
            match watched {
                Some(path) => self.redeploy(path).await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            never = run => match never {},
            Err(halt) = watch => Err(halt),
        }
    }

    pub(super) async fn mcp(&mut self, path: Option<&Path>) -> Result<Exit, Halt> {
        if let Some(path) = path {
            let package = input::bundle(path, &self.limits().await?)?.into();
            self.create_data_folder().await?;
            self.client.call(Deploy { package }).await?;
        }
        if self.client.call(Offers {}).await?.is_empty() {
            let why = "no flow that is deployed has `mcp = true`; add that to its entry, and give the manifest's path";
            return Err(why.to_owned().into());
        }
        self.while_serving(Mcp(self.client.clone()).serve_stdio()).await?;
        Ok(Exit::Done)
    }

    async fn listen(&self, options: Listen, started: &mut Option<Arc<Server>>) -> Result<TcpListener, Halt> {
        let api = self.client.api().ok_or_else(|| "--listen and --server do not go together".to_owned())?;
        let token =
            std::env::var("LOOM_TOKEN").ok().map(|it| it.trim().to_owned()).filter(|token| !token.is_empty());
        if token.as_ref().is_some_and(|token| token.len() < 16) {
            return Err("LOOM_TOKEN could be guessed; give it 16 characters or more, or unset it"
                .to_owned()
                .into());
        }
        let unbound = |error| {
            format!("cannot listen on {}: {error}; choose another address with --listen", options.listen)
        };
        let listener = TcpListener::bind(&options.listen).await.map_err(unbound)?;
        // With PostgreSQL nothing else may have made it, and the first token and backups go there.
        let (data, folder) = (
            self.printer.data,
            std::fs::DirBuilder::new().mode(0o700).recursive(true).create(self.printer.data),
        );
        folder.map_err(|error| format!("cannot make the data folder {}: {error}", data.display()))?;
        let settings = Settings {
            data: self.printer.data.into(),
            max_requests: options.max_requests as usize,
            body_memory: BODY_MEMORY,
            client_timeout: Duration::from_millis(options.client_timeout.0),
            token,
            collector: Collector::from_env()?,
        };
        let server = started.insert(Server::new(api.clone(), settings)?);
        let url = format!("http://{}/", listener.local_addr().map_err(unbound)?);
        let link = match server.operator_token().await? {
            Some(token) if std::io::stderr().is_terminal() => format!("{url}#token={token}"),
            // A log is no place for it.
            Some(_) => format!("{url} with the token in {}", self.printer.data.join("token").display()),
            None => url.clone(),
        };
        tracing::info!(url, "listening; the inspector is at {link}");
        Ok(listener)
    }

    async fn redeploy(&self, path: &Path) -> Result<Infallible, Halt> {
        let deploy = async || {
            let (path, limits) = (path.to_owned(), self.limits().await?);
            // On another thread, so that executions go on while a toolchain runs.
            let bundle = tokio::task::spawn_blocking(move || input::bundle(&path, &limits)).await;
            Ok(self.client.call(Deploy { package: bundle.expect("a panic aborts")?.into() }).await?)
        };
        let (mut files, mut shown) = (Snapshot::of(path, self.printer.data), None);
        loop {
            let result = deploy().await;
            let news = Some(result.as_ref().map(|deployed| deployed.version).map_err(Halt::clone));
            match result {
                // Only news is shown, or a log written to this folder would feed itself.
                _ if std::mem::replace(&mut shown, news.clone()) == news => {}
                Ok(deployed) => self.printer.deployed(&deployed)?,
                Err(Halt::Refused(why)) => terminal::note("error", terminal::BAD, &why),
                Err(halt) => return Err(halt),
            }
            files.next(path, self.printer.data).await;
        }
    }
}

//! Reaching PostgreSQL, moving between it and a data folder, and a disk that fills.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::{Value, json};

use crate::support::{
    assert_has,
    ops::*,
    postgres::{Postgres, SHARED, psql},
    project::{MASTER_KEY, Project},
};

#[test]
fn tls_is_checked_and_no_error_quotes_the_password() {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "Test CA");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();
    let files = [
        ("server.crt", &*certificate.pem()),
        ("server.key", &key.serialize_pem()),
        ("only-tls", "hostssl all all 127.0.0.1/32 scram-sha-256"),
    ];
    let postgres = Postgres::start("ssl = on\nhba_file = 'data/only-tls'", &files);
    let project = Project::new();
    let url = postgres.database();
    project.write("ca.pem", authority.pem());
    let password = url.split([':', '@']).nth(2).unwrap();
    let ls = |url: String| project.loom(&["ls", "--database-url", &url]);

    ls(format!("{url}?sslmode=verify-full&sslrootcert=ca.pem")).exits(0);
    for (url, why) in [
        (url.clone(), "no encryption"),
        (format!("{url}?sslmode=require"), "UnknownIssuer"),
        (
            format!("{}?sslmode=require&sslrootcert=ca.pem", url.replace("127.0.0.1", "localhost")),
            "not valid for name",
        ),
        (
            format!("{}?sslmode=require&sslrootcert=ca.pem", url.replace(password, &format!("{password}x"))),
            "password authentication failed",
        ),
        (format!("{url}?sslmode=require&sslrootcert=none.pem"), "cannot read none.pem"),
        (format!("{url}?colour=red"), "unknown option"),
        (url.replace("postgres://", "mysql://"), "not a URL like"),
        (format!("{}?sslmode=require", SHARED.database()), "does not support TLS"),
    ] {
        assert!(!ls(url).exits(2).says(why).err.contains(password));
    }
}

/// Makes certificates as PostgreSQL's manual says to. Those that `x509 -req` signs have only a Common Name.
const CERTIFICATES: &str = r#"set -e
    key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
    for name in root own stranger; do
        subject=$([ $name = root ] && echo root || echo localhost)
        openssl req -x509 $key -subj /CN=$subject -keyout $name.key -out $name.crt
    done
    for name in localhost loom; do
        openssl req -new $key -subj /CN=$name -keyout $name.key -out $name.csr
        openssl x509 -req -in $name.csr -CA root.crt -CAkey root.key -CAcreateserial -out $name.crt
    done
    openssl x509 -in root.crt -signkey root.key -days -1 -out expired.crt"#;

#[test]
fn case_a_url_takes_the_certificates_that_libpq_takes() {
    let project = Project::new();
    project.shell(CERTIFICATES).exits(0);
    let start = |name: &str, version: &str| {
        let rules = "hostssl postgres all 127.0.0.1/32 scram-sha-256\nhostssl all all 127.0.0.1/32 cert";
        let files = [
            ("server.crt", &*project.read(&format!("{name}.crt"))),
            ("server.key", &project.read(&format!("{name}.key"))),
            ("root.crt", &project.read("root.crt")),
            ("rules", rules),
        ];
        let settings = format!(
            "ssl = on\nssl_ca_file = 'root.crt'\nhba_file = 'data/rules'\nssl_max_protocol_version = '{version}'"
        );
        Postgres::start(&settings, &files)
    };
    let ls = |url: &str, options: &str| project.loom(&["ls", "--database-url", &format!("{url}?{options}")]);
    let client = "sslcert=loom.crt&sslkey=loom.key";

    let signed = start("localhost", "TLSv1.3");
    let by_address = signed.database();
    let by_name = by_address.replace("127.0.0.1", "localhost");
    ls(&by_address, &format!("sslmode=verify-ca&sslrootcert=root.crt&{client}")).exits(0);
    ls(&by_name, &format!("sslmode=verify-full&sslrootcert=root.crt&{client}")).exits(0);
    for (options, why) in [
        (format!("sslmode=verify-full&sslrootcert=root.crt&{client}"), "not valid for name"),
        (format!("sslmode=verify-ca&sslrootcert=stranger.crt&{client}"), "UnknownIssuer"),
        (format!("sslmode=verify-ca&sslrootcert=expired.crt&{client}"), "UnknownIssuer"),
        ("sslmode=verify-ca&sslrootcert=root.crt".into(), "requires a valid client certificate"),
        ("sslcert=loom.crt".into(), "go together"),
        ("sslcert=loom.crt&sslkey=own.key".into(), "own.key is not the key of loom.crt"),
        ("sslcert=loom.crt&sslkey=loom.crt".into(), "no usable private key"),
    ] {
        ls(&by_address, &options).exits(2).says(why);
    }

    let self_signed = start("own", "TLSv1.2");
    let by_address = self_signed.database();
    let by_name = by_address.replace("127.0.0.1", "localhost");
    ls(&by_address, &format!("sslmode=require&sslrootcert=own.crt&{client}")).exits(0);
    ls(&by_name, &format!("sslmode=verify-full&sslrootcert=own.crt&{client}")).exits(0);
    ls(&by_address, &format!("sslmode=verify-full&sslrootcert=own.crt&{client}"))
        .exits(2)
        .says("not valid for name");
    ls(&by_name, &format!("sslmode=verify-ca&sslrootcert=stranger.crt&{client}"))
        .exits(2)
        .says("certificate");

    let entry = "[tools.\"loom.sql\".connections.db]\nsecret = 'DB'\nstatements = { who = 'SELECT current_user AS name' }";
    project.write("loom.toml", project.read("loom.toml") + entry);
    project.edit("#FLOW", "sql = ['db']");
    project.set_secret("DB", &format!("{by_address}?sslmode=verify-ca&sslrootcert=own.crt&{client}"));
    assert_eq!(
        project.call("loom.sql", json!({"statements": [{"name": "who"}]}))[0]["rows"][0]["name"],
        "loom"
    );
}

#[test]
fn a_data_folder_moves_whole_into_postgres_and_a_backup_brings_it_back() {
    let project = Project::new();
    let url = SHARED.database();
    let set = call(step("kv", "loom.state", json!({"op": "set", "key": "k", "value": "\u{0}é"})));
    let ops = json!([
        echo("x".repeat(70_000)),
        call(ask("once", "first")),
        set,
        call(gate("g")),
        call(receive("t")),
        call(ask("once", "last"))
    ]);
    project.run_for("ada", "e", &ops).exits(3);
    project.run("plain", &json!([open(child("c", json!([echo("y".repeat(70_000))]))), NEXT])).exits(0);
    project.line("send e t --payload 7").exits(3);
    ["compact e", "hold plain --reason audit", "token create ci --allow read"]
        .iter()
        .for_each(|line| drop(project.line(line).exits(0)));
    let all = |store: &str| {
        let commands = [
            "ls",
            "logs e --archived",
            "logs plain/c",
            "show e",
            "audit verify e",
            "token ls",
            "deployed",
            "subject export ada",
        ];
        commands.map(|command| project.line(&format!("{command} --json {store}")).exits(0).out)
    };
    let before = all("--data .loom");
    let database = format!("--database-url {url}");

    project.line("copy").exits(2).says("--database-url");
    project.line(&format!("copy {database}")).exits(2).says("loom key rewrap");
    project.set_variable("LOOM_MASTER_KEY", MASTER_KEY);
    project.line("key rewrap").exits(0);
    let server = project.spawn(&["serve", "--listen", "127.0.0.1:0"]);
    server.await_stderr("listening");
    project.line(&format!("copy {database}")).exits(2).says("stop it first");
    server.kill();
    assert_has(project.line(&format!("copy {database}")).exits(0).out, "executions: 3");
    project.line("ls").exits(2).says("it has been copied to PostgreSQL");
    project.line(&format!("copy {database}")).exits(2).says("in use already");
    project.line(&format!("copy --database-url {}", SHARED.database())).exits(2).says("to another database");
    project.loom(&["ls", "--database-url", ""]).exits(2).says("not a URL");
    assert_eq!(all(&database), before);

    project.line(&format!("backup b.db {database}")).exits(0);
    project.line(&format!("restore b.db --data back {database}")).exits(2).says("loom copy");
    project.line("restore b.db --data back").exits(0);
    assert_eq!(all("--data back")[..6], before[..6]);

    project.set_variable("LOOM_DATABASE_URL", &url);
    assert_eq!(
        project.line("resume e g --payload 1").output().as_array().unwrap()[3..],
        [json!(1), json!(7), json!("last")]
    );
    project.run("new", &json!([echo("z".repeat(70_000))])).exits(0);
    assert_eq!(project.mock.names(), ["first", "last"]);
    assert_eq!(psql(&url, "SELECT count(*) FROM loom.nodes"), "0");
    project
        .shell("env -u LOOM_MASTER_KEY loom start script --input [] --subject bo")
        .exits(2)
        .says("needs LOOM_MASTER_KEY on PostgreSQL");
}

#[test]
fn an_id_too_long_for_an_index_is_refused_and_holds_nothing_up() {
    let project = Project::new();
    project.set_variable("LOOM_DATABASE_URL", &SHARED.database());
    // Digits that do not compress.
    let id = |depth: u8| {
        String::from_iter((0..15).map(|no| loom_journal::Digest::of(&[&[depth, no]]).to_string()))
    };
    let nested = (0..6).fold(json!([]), |inner, depth| json!([open(child(&id(depth), inner)), NEXT]));
    assert_has(project.run("e", &nested).exits(0).out, "over the limit of 2400");
    project.set_limits("name = '2KiB'");
    project.line("deploy").exits(2).says("at most 1024 bytes");
}

#[test]
fn a_full_disk_stops_nothing_for_good_and_loses_nothing() {
    let project = Project::new();
    project.line("deploy").exits(0);
    let step = |no| [call(ask("once", &format!("n{no}"))), call(step("s", "echo", format!("{no:.>9000}")))];
    project.write("input.json", Value::from_iter((0..40).flat_map(step)).to_string());
    project.mock.hold("n3");
    let run = project
        .spawn_program("bash", &["-c", "trap '' XFSZ; exec loom run script --id e --input @input.json"]);
    // No file of the process may grow past this, which is what a full disk does to SQLite's log.
    let allow = |current| {
        prlimit(Pid::from_raw(run.id() as i32), Resource::Fsize, Rlimit { current, maximum: None }).unwrap()
    };
    project.mock.await_request("n3", 1);
    allow(Some(std::fs::metadata(project.path(".loom/loom.db-wal")).unwrap().len() + 100_000));
    project.mock.release("n3");
    run.await_stderr("trying again");
    assert!(project.mock.names().len() < 40);
    allow(None);
    assert_eq!(run.wait().output().as_array().unwrap().len(), 80);
    assert!(project.mock.names().into_iter().eq((0..40).map(|no| format!("n{no}"))));
    project.line("audit verify e").exits(0);
}

//! Schedules, mostly under virtual time.

use loom_manifest::ScheduleSpec;
use serde_json::{Value, json};

use crate::support::{ops::*, project::Project, sim::*, until};

const MINUTE: u64 = 60_000;
const HOUR: u64 = 60 * MINUTE;

/// A host whose clock starts at `start`, with a schedule that runs `ops`.
async fn scheduled(start: &str, settings: &str, ops: Value) -> Sim {
    let epoch = humantime::parse_rfc3339(start).unwrap().duration_since(std::time::UNIX_EPOCH).unwrap();
    let sim = Sim::starting_at(epoch.as_millis() as u64).await;
    let input = toml::Value::try_from(ops).unwrap();
    sim.deploy("", &format!("[schedules.s]\nflow = 'script'\ninput = {input}\n{settings}")).await;
    sim
}

/// The day and time of each occurrence that was started, in order.
async fn started(sim: &Sim) -> Vec<String> {
    sim.rows()
        .await
        .iter()
        .rev()
        .map(|row| row.id.0["s@2026-01-".len().."s@2026-01-01T00:00".len()].into())
        .collect()
}

#[test]
fn case_cron_and_dst() {
    let quarters = ["05:00", "05:15", "05:30", "05:45", "06:00", "06:15", "06:30", "06:45", "07:00"]
        .map(|it| format!("01T{it}"));
    for (start, cron, hours, expected) in [
        (
            "2026-03-07T00:00:00Z",
            "30 2 * * *",
            72,
            ["07T07:30", "08T07:00", "09T06:30"].map(String::from).to_vec(),
        ),
        (
            "2026-10-31T00:00:00Z",
            "30 1 * * *",
            72,
            ["31T05:30", "01T05:30", "02T06:30"].map(String::from).to_vec(),
        ),
        ("2026-10-31T12:00:00Z", "30 1,13 * * *", 24, ["31T17:30", "01T05:30"].map(String::from).to_vec()),
        ("2026-11-01T04:50:00Z", "*/15 * * * *", 0, quarters.to_vec()),
    ] {
        simulate(async {
            let mut sim =
                scheduled(start, &format!("cron = '{cron}'\ntime-zone = 'America/New_York'"), json!([]))
                    .await;
            sim.run_until((hours * HOUR).max(135 * MINUTE)).await;
            assert_eq!(started(&sim).await, expected, "{cron}");
        });
    }
}

#[test]
fn case_cron_ranges_wrap_and_steps_start_anywhere() {
    let occurrences = |cron: &str| {
        let spec: ScheduleSpec = serde_json::from_value(json!({"flow": "f", "cron": cron})).unwrap();
        let first = spec.next_after(0).unwrap_or_else(|| panic!("{cron} is refused"));
        Vec::from_iter(std::iter::successors(Some(first), |time| spec.next_after(*time)).take(40))
    };
    for (written, listed) in [
        ("0/15 * * * *", "0,15,30,45 * * * *"),
        ("5/20 0 * * * ?", "5,25,45 0 * * * *"),
        ("50-10/7 * * * *", "50,57,4 * * * *"),
        ("0 22-2 * * *", "0 22,23,0,1,2 * * *"),
        ("0 12,21-4/2 * * *", "0 12,21,23,1,3 * * *"),
        ("0 22-1/5 * * *", "0 22 * * *"),
        ("0 0 30-2 * *", "0 0 30,31,1,2 * *"),
        ("0 0 1 nov-FEB *", "0 0 1 11,12,1,2 *"),
        ("0 0 1 11-4/2 *", "0 0 1 11,1,3 *"),
        ("0 0 * * FRI-MON", "0 0 * * 5,6,0,1"),
        ("0 0 * * FRI-TUE/2", "0 0 * * 5,0,2"),
        ("0 0 * * SAT-SUN", "0 0 * * 6,0"),
        ("0 0 * * 7-2", "0 0 * * 0,1,2"),
        ("0 0 1 * +FRI-MON", "0 0 1 * +5,6,0,1"),
    ] {
        assert_eq!(occurrences(written), occurrences(listed), "{written}");
    }
}

#[test]
fn case_cron_across_restart() {
    simulate(async {
        let mut sim = scheduled(
            "2026-06-01T21:59:00Z",
            "cron = '0 * * * *'",
            json!([call(ask("once", "${scheduledAt}"))]),
        )
        .await;
        sim.run_until(2 * MINUTE).await;
        sim.crash(29 * MINUTE).await;
        let other_node = sim.other_node().await;
        tokio::select! {
            () = sim.run_until(90 * MINUTE) => {}
            _ = loom_admin::serve(&other_node) => {}
        }
        assert_eq!(sim.requests(), ["2026-06-01T22:00:00Z", "2026-06-01T23:00:00Z"]);
        assert_eq!(sim.state("s@2026-06-01T23:00:00Z").await.start.owner.as_deref(), Some("schedule:s"));
    });
}

#[test]
fn missed_occurrences_run_as_the_policy_says() {
    for (policy, expected) in [
        ("latest", &["01T03:00", "01T04:00"][..]),
        ("all", &["01T01:00", "01T02:00", "01T03:00", "01T04:00"]),
        ("none", &["01T04:00"]),
    ] {
        simulate(async {
            let mut sim = scheduled(
                "2026-06-01T00:30:00Z",
                &format!("cron = '0 * * * *'\ncatch-up = '{policy}'"),
                json!([call(sleep(MINUTE))]),
            )
            .await;
            sim.crash(3 * HOUR).await;
            sim.run_until(4 * HOUR).await;
            assert_eq!(started(&sim).await, expected, "{policy}");
            let rows = sim.rows().await;
            assert!(rows.windows(2).all(|pair| pair[0].started_at >= pair[1].updated_at), "one at a time");
        });
    }
}

#[test]
fn a_run_that_downtime_held_up_costs_no_missed_occurrence_and_nobody_takes_a_schedules_id() {
    simulate(async {
        let settings = "cron = '0 * * * *'\ncatch-up = 'all'";
        let mut sim = scheduled("2026-06-01T00:59:00Z", settings, json!([call(sleep(5 * MINUTE))])).await;
        sim.start_flow("script", "s@2026-06-01T02:00:00Z", &json!([])).await.unwrap_err();
        sim.run_until(2 * MINUTE).await;
        sim.crash(2 * HOUR).await;
        sim.run_until(150 * MINUTE).await;
        assert_eq!(started(&sim).await, ["01T01:00", "01T02:00", "01T03:00"]);
    });
}

#[test]
fn an_occurrence_that_finds_the_last_one_running_does_as_the_policy_says() {
    for (policy, expected) in [
        ("skip", json!([["01:00", 60, "completed"], ["03:00", 180, "suspended"]])),
        (
            "allow",
            json!([["01:00", 60, "completed"], ["02:00", 120, "suspended"], ["03:00", 180, "suspended"]]),
        ),
        ("queue", json!([["01:00", 60, "completed"], ["02:00", 150, "suspended"]])),
        (
            "cancel",
            json!([["01:00", 60, "cancelled"], ["02:00", 120, "cancelled"], ["03:00", 180, "suspended"]]),
        ),
    ] {
        simulate(async {
            let settings = format!("cron = '0 * * * *'\noverlap = '{policy}'");
            let mut sim =
                scheduled("2026-06-01T00:00:00Z", &settings, json!([call(sleep(90 * MINUTE))])).await;
            sim.run_until(190 * MINUTE).await;
            let rows = sim.rows().await;
            let runs = rows
                .iter()
                .rev()
                .map(|row| json!([row.id.0[13..18], row.started_at / MINUTE % 1440, row.listing.status]));
            assert_eq!(runs.collect::<Value>(), expected, "{policy}");
        });
    }
}

#[test]
fn two_real_servers_run_each_occurrence_once_until_it_is_taken_out() {
    let project = Project::new();
    let manifest = project.read("loom.toml");
    project.write("loom.toml", format!("{manifest}\n[schedules.tick]\nflow = 'echo'\ncron = '* * * * * *'"));
    let servers = [project.serve(&[]), project.serve(&[])];
    let runs = || project.loom(&["ls", "--status", "completed", "--json"]).lines();
    until("it has run twice", || runs().len() >= 2);
    for run in runs() {
        let id = run["executionId"].as_str().unwrap();
        assert_eq!(project.show(id)["output"], json!({"scheduledAt": id.strip_prefix("tick@").unwrap()}));
    }
    assert_eq!(
        servers[0].loom(&["undeploy", "--schedule", "tick", "--json"]).output()["schedules"],
        json!([])
    );
    assert_eq!(project.loom(&["deploy", "--rollback", "--json"]).output()["schedules"][0]["name"], "tick");
    project.write("loom.toml", manifest);
    project.loom(&["deploy"]).exits(0);
    assert_eq!(project.loom(&["deployed", "--json"]).output()["registered"]["schedules"], json!([]));
}

#[test]
fn a_schedule_that_cannot_work_is_refused() {
    let project = Project::new();
    let manifest = project.read("loom.toml");
    for (entry, why) in [
        ("flow = 'echo'\ncron = '61 * * * *'", "its minute `61` is wrong"),
        ("flow = 'echo'\ncron = '0 25-2 * * *'", "its hour `25-2` is wrong"),
        ("flow = 'echo'\ncron = '0 0 * * FRIDAY'", "or SUN to SAT"),
        ("flow = 'echo'\ncron = '0 0 * *'", "it has 4 fields"),
        ("flow = 'echo'\ncron = '0 0 30 2 *'", "never comes"),
        ("flow = 'echo'\ncron = '@daily'\ntime-zone = 'Mars/Base'", "Mars/Base"),
        ("flow = 'ecko'\ncron = '@daily'", "did you mean `echo`"),
        ("flow = 'echo'\ncron = '@daily'\ntenant = 'x'", "no [tenants.x]"),
        ("flow = 'echo'\ncron = '@daily'\ninput = { day = 2026-01-01 }", "in quotes"),
        ("flow = 'echo'\ncron = '@daily'\noverlap = 'never'", "expected one of `skip`"),
    ] {
        project.write("loom.toml", format!("{manifest}\n[schedules.s]\n{entry}"));
        project.loom(&["deploy"]).exits(2).says(why);
    }
}

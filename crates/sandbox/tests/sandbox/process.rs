use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use plimsoll_sandbox::{Process, Signal, TempDirectory, wait_for, wait_until};

use crate::TEST_TIMEOUT;

/// Set for the copy of the test binary that acts as the parent process. Its value is the path of
/// the report file.
const REPORT_PATH_VARIABLE: &str = "PLIMSOLL_TEST_PARENT_REPORT";

fn spawn_shell(script: &str, directory: &TempDirectory, name: &str) -> Process {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    Process::spawn(name, command, directory.path().join(name)).unwrap()
}

/// Returns the process's state code as `ps` prints it, or `None` if the process does not exist.
fn read_process_state(pid: u32) -> Option<char> {
    fs::read_to_string(format!("/proc/{pid}/stat")).ok()?.rsplit_once(") ")?.1.chars().next()
}

async fn run_parent_process(report_path: &Path) {
    let directory = TempDirectory::new().unwrap();
    let running = spawn_shell("sleep 600 & echo $!; wait", &directory, "running");
    let grandchild = wait_for("the shell prints its child's PID", TEST_TIMEOUT, || async {
        Ok(running.read_log_tail().parse::<u32>().ok())
    });
    let frozen = spawn_shell("trap '' HUP; echo up; exec sleep 600", &directory, "frozen");
    frozen.wait_ready(TEST_TIMEOUT, || async { Ok(frozen.read_log_tail() == "up") }).await.unwrap();
    frozen.send_signal(Signal::Stop).unwrap();
    wait_until("the child process is stopped", TEST_TIMEOUT, || async {
        read_process_state(frozen.pid()) == Some('T')
    })
    .await
    .unwrap();
    let pids = [running.pid(), grandchild.await.unwrap(), frozen.pid()];
    fs::write(report_path, serde_json::to_vec(&(pids, directory.path())).unwrap()).unwrap();
    running.wait(TEST_TIMEOUT).await.unwrap();
}

#[tokio::test]
async fn killing_parent_removes_its_children_and_temp_directory() {
    if let Some(report_path) = env::var_os(REPORT_PATH_VARIABLE) {
        return run_parent_process(report_path.as_ref()).await;
    }
    let test_directory = TempDirectory::new().unwrap();
    let report_path = test_directory.path().join("report");
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args(["--exact", "process::killing_parent_removes_its_children_and_temp_directory"])
        .env(REPORT_PATH_VARIABLE, &report_path);
    let parent = Process::spawn("the parent", command, test_directory.path().join("log")).unwrap();
    let read_report = || async { Ok(Some(serde_json::from_slice(&fs::read(&report_path)?)?)) };
    let (pids, directory): ([u32; 3], PathBuf) =
        wait_for("the parent writes its report file", TEST_TIMEOUT, read_report).await.unwrap();
    assert!(directory.exists() && pids.iter().all(|&pid| read_process_state(pid).is_some()));

    parent.send_signal(Signal::Kill).unwrap();
    let is_cleaned_up = || async {
        !directory.exists()
            && pids.iter().all(|&pid| matches!(read_process_state(pid), None | Some('Z')))
    };
    wait_until("the parent's children and directory are removed", TEST_TIMEOUT, is_cleaned_up)
        .await
        .unwrap();
}

#[tokio::test]
async fn exit_error_includes_log_tail() {
    let directory = TempDirectory::new().unwrap();
    let process = spawn_shell("seq 1000; echo fatal error >&2; exit 3", &directory, "failing");
    let error =
        process.wait_ready(TEST_TIMEOUT, || async { Ok(false) }).await.unwrap_err().to_string();
    assert!(
        error.starts_with("failing exited with exit status: 3")
            && error.ends_with("1000\nfatal error"),
        "{error}"
    );
    assert!(!error.contains("\n500\n"), "{error}");
}

#[tokio::test]
async fn process_reports_usage_and_terminates_while_stopped() {
    let directory = TempDirectory::new().unwrap();
    let process = spawn_shell("while :; do :; done", &directory, "busy");
    process
        .wait_ready(TEST_TIMEOUT, || async { Ok(!process.read_cpu_time()?.is_zero()) })
        .await
        .unwrap();
    let memory = process.read_memory_usage().unwrap();
    assert!(0 < memory.current && memory.current <= memory.peak, "{memory:?}");
    process.send_signal(Signal::Stop).unwrap();
    assert_eq!(process.terminate(TEST_TIMEOUT).await.unwrap().to_string(), "signal: 15 (SIGTERM)");
}

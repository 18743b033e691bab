package ansible

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/metalbus/metalbus/internal/drivers/jobs"
)

// killAfter is how long a canceled job may take to end by itself.
const killAfter = 10 * time.Second

// number gives false until the wrapper has written the file.
func (r *Runner) number(id, file string) (int, bool) {
	text, _ := os.ReadFile(r.path(id, file))
	n, err := strconv.Atoi(strings.TrimSpace(string(text)))
	return n, err == nil
}

func (r *Runner) running(id string) (bool, error) {
	if _, exited := r.number(id, exitFile); exited {
		return false, nil
	}
	lock := flock.New(r.path(id, lockFile), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return !free, err
}

// Find implements jobs.Runner.
func (r *Runner) Find(_ context.Context, l jobs.Launch) (string, error) {
	running, err := r.running(l.Token)
	if _, started := r.number(l.Token, groupFile); err != nil || !running && !started {
		return "", err
	}
	return l.Token, nil
}

// Status implements jobs.Runner.
func (r *Runner) Status(_ context.Context, id string) (jobs.Status, error) {
	if running, err := r.running(id); running || err != nil {
		return jobs.Status{}, err
	}
	result := readResult(r.path(id, resultFile))
	status, output := jobs.Status{Ended: true, Artifacts: jobs.Artifacts(result.Artifacts)}, r.path(id, outputFile)
	code, exited := r.number(id, exitFile)
	switch {
	case exited && code == 0:
	case !exists(output):
		status.Failure = jobs.Failed(jobs.Purged, "%s is not there", output)
	case exists(r.path(id, canceledFile)):
		status.Failure = jobs.Failed(jobs.Canceled, "see %s", output)
	case !exited:
		status.Failure = jobs.Failed(jobs.CouldNotRun, "it was killed; see %s", output)
	case result.Task != "":
		status.Failure = jobs.Failed(jobs.TaskFailed, "see %s; on %s: %s", output, result.Host, result.Message).At(result.Task)
	default:
		status.Failure = jobs.Failed(jobs.CouldNotRun, "%s exited with %d; see %s", r.settings.Program, code, output)
	}
	return status, nil
}

type result struct {
	Task, Host, Message string
	Artifacts           json.RawMessage
}

// readResult gives nothing if there is no result. The exit code then says what happened.
func readResult(path string) (r result) {
	file, err := os.Open(path)
	if err != nil {
		return r
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, jobs.MaxArtifactBytes+1))
	if len(text) > jobs.MaxArtifactBytes {
		return result{Artifacts: text} // whoever wants one is told that they are too large
	}
	_ = json.Unmarshal(text, &r)
	return r
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Cancel implements jobs.Runner. The lock proves that the process group is still the job's.
func (r *Runner) Cancel(_ context.Context, id string) error {
	group, started := r.number(id, groupFile)
	if running, err := r.running(id); !running || !started || group <= 1 || err != nil {
		return err
	}
	signal := syscall.SIGTERM
	if asked, err := os.Stat(r.path(id, canceledFile)); err != nil {
		if err := os.WriteFile(r.path(id, canceledFile), nil, 0o600); err != nil {
			return err
		}
	} else if time.Since(asked.ModTime()) > killAfter {
		signal = syscall.SIGKILL
	}
	if err := syscall.Kill(-group, signal); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}

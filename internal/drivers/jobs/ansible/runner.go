// Package ansible runs jobs with ansible-playbook on this machine. Each job has
// a folder and a session of its own, so it outlives the process that started it.
package ansible

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/jobs"
)

// Settings say what to run.
type Settings struct {
	// PlaybookDir has the template NAME as NAME.yml. Jobs run in it.
	PlaybookDir   string `json:"playbookDir"`
	InventoryFile string `json:"inventoryFile"`
	// StateDir has a folder for each job.
	StateDir string `json:"stateDir"`
	// Program is ansible-playbook by default.
	Program string `json:"program,omitempty"`
	// Arguments are added to each run, such as --vault-password-file.
	Arguments []string `json:"arguments,omitempty"`
	// MaxJobs bounds those that a service runs at once. It is 8 by default.
	MaxJobs int `json:"maxJobs,omitempty"`
}

// Runner implements jobs.Runner. A job's id is its token, and names its folder.
type Runner struct {
	settings Settings
	log      *zap.Logger
	slots    chan struct{}
	// pruned is the hour in which old folders were last removed.
	pruned atomic.Int64
}

// The files of a job.
const (
	variablesFile = "variables.yml"
	callbackFile  = "metalbus_result.py"
	outputFile    = "output.txt"
	resultFile    = "result.json"
	// lockFile is locked for as long as any of the job's Ansible processes lives.
	lockFile     = "lock"
	groupFile    = "group"
	exitFile     = "exit"
	canceledFile = "canceled"
)

// wrapper records what only a parent could know. $0 is the job's folder.
const wrapper = `echo $$ >"$0/` + groupFile + `" || exit; "$@"; echo $? >"$0/` + exitFile + `"`

const keepFor = 7 * 24 * time.Hour

//go:embed callback.py
var callback []byte

// New checks the settings. It touches nothing.
func New(s Settings, log *zap.Logger) (*Runner, error) {
	for _, path := range [][2]string{{"playbookDir", s.PlaybookDir}, {"inventoryFile", s.InventoryFile}, {"stateDir", s.StateDir}} {
		if !filepath.IsAbs(path[1]) {
			return nil, errors.New(path[0] + ": is required")
		}
	}
	if s.MaxJobs < 0 {
		return nil, errors.New("maxJobs: must not be negative")
	}
	s.Program = cmp.Or(s.Program, "ansible-playbook")
	return &Runner{settings: s, log: log, slots: make(chan struct{}, cmp.Or(s.MaxJobs, 8))}, nil
}

func (r *Runner) path(id, file string) string { return filepath.Join(r.settings.StateDir, id, file) }

// Resolve implements jobs.Runner.
func (r *Runner) Resolve(_ context.Context, template string) (string, error) {
	playbook := filepath.Join(r.settings.PlaybookDir, template+".yml")
	if _, err := os.Stat(playbook); err != nil {
		return "", jobs.Failed(jobs.TemplateUnusable, "%v", err)
	}
	if _, err := exec.LookPath(r.settings.Program); err != nil {
		return "", jobs.Failed(jobs.CouldNotRun, "%v: install ansible-core", err)
	}
	if len(r.slots) == cap(r.slots) {
		return "", jobs.ErrLater
	}
	return playbook, nil
}

// Launch implements jobs.Runner.
func (r *Runner) Launch(_ context.Context, l jobs.Launch) (string, error) {
	select {
	case r.slots <- struct{}{}:
	default:
		return "", jobs.ErrLater
	}
	r.prune()
	cmd, err := r.start(l)
	if err != nil {
		<-r.slots
		return "", jobs.Failed(jobs.CouldNotRun, "%v", err)
	}
	go func() {
		_ = cmd.Wait() // The folder has the outcome.
		<-r.slots
	}()
	return l.Token, nil
}

func (r *Runner) start(l jobs.Launch) (*exec.Cmd, error) {
	s, dir := r.settings, r.path(l.Token, "")
	variables, err := literal(l.Variables())
	if err != nil {
		return nil, err
	}
	err = cmp.Or(
		os.MkdirAll(dir, 0o700),
		os.WriteFile(r.path(l.Token, variablesFile), variables, 0o600),
		os.WriteFile(r.path(l.Token, callbackFile), callback, 0o600),
	)
	if err != nil {
		return nil, err
	}
	output, err := os.Create(r.path(l.Token, outputFile))
	if err != nil {
		return nil, err
	}
	defer output.Close()
	lock, err := os.Create(r.path(l.Token, lockFile))
	if err != nil {
		return nil, err
	}
	defer lock.Close() // The job keeps the lock, which unlocking would take from it.
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return nil, fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	cmd := exec.Command("/bin/sh", slices.Concat(
		[]string{"-c", wrapper, dir, s.Program, "--inventory", s.InventoryFile, "--extra-vars", "@" + r.path(l.Token, variablesFile)},
		s.Arguments, []string{l.Template})...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = s.PlaybookDir, output, output, []*os.File{lock}
	cmd.Env = append(cmd.Environ(), "ANSIBLE_CALLBACK_PLUGINS="+dir, "METALBUS_RESULT="+r.path(l.Token, resultFile),
		"ANSIBLE_INVENTORY_UNPARSED_FAILED=true", "ANSIBLE_NOCOLOR=true", "LC_ALL=C.UTF-8")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd, cmd.Start()
}

// prune removes the folders of jobs that ended long ago, and nothing else.
func (r *Runner) prune() {
	if hour := time.Now().Unix() / 3600; r.pruned.Swap(hour) == hour {
		return
	}
	entries, _ := os.ReadDir(r.settings.StateDir) // start reports a bad folder
	for _, entry := range entries {
		id := entry.Name()
		info, err := os.Stat(r.path(id, callbackFile))
		if err != nil || time.Since(info.ModTime()) < keepFor {
			continue
		}
		if running, err := r.running(id); running || err != nil {
			continue
		}
		if err := os.RemoveAll(r.path(id, "")); err != nil {
			r.log.Warn("an old job's folder cannot be removed", zap.Error(err))
		}
	}
}

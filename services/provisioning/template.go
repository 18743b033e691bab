package provisioning

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/pkg/api"
)

// templateInputs is the variable `metalbus`. User data is a secret, and stays out.
type templateInputs struct {
	Instance struct {
		Tenant string `json:"tenant"`
		Name   string `json:"name"`
		UID    string `json:"uid"`
		// Install makes a reinstall run the job again.
		Install int64 `json:"install"`
	} `json:"instance"`
	Host struct {
		Name string `json:"name"`
		ID   string `json:"id"`
	} `json:"host"`
	Template   string            `json:"template"`
	Parameters map[string]string `json:"parameters"`
	SSHKeys    []string          `json:"ssh_keys"`
}

func inputsOf(i *api.Instance) templateInputs {
	in := templateInputs{Template: i.Spec.Template, Parameters: i.Spec.TemplateParameters, SSHKeys: append([]string{}, i.Spec.SSHKeys...)}
	if in.Parameters == nil {
		in.Parameters = map[string]string{}
	}
	in.Instance.Tenant, in.Instance.Name, in.Instance.UID = i.Metadata.Tenant, i.Metadata.Name, i.Metadata.UID
	in.Instance.Install = i.Status.Install.Serial
	in.Host.Name, in.Host.ID = i.Status.Host.Name, i.Status.Host.ExternalID
	return in
}

func templateKey(i *api.Instance) jobs.Key { return jobs.KeyOf("template", i.Metadata.UID) }

func noTemplateRun(i *api.Instance) bool {
	return i.Status.Install == nil || i.Status.Install.Template == nil
}

// templateApplied is true too of a system that an earlier spec installed.
func templateApplied(i *api.Instance) bool {
	if i.Status.Install.Outdated || !noReinstallAsked(i) {
		return true
	}
	return i.Spec.Template == "" || i.Spec.Template == api.TemplateNoop || !noTemplateRun(i) && i.Status.Install.Template.Done
}

// noEarlierTemplateRun is false after a reinstall has been taken up.
func noEarlierTemplateRun(i *api.Instance) bool {
	return noTemplateRun(i) || i.Status.Install.Template.Serial == i.Status.Install.Serial
}

func (p *provisioner) template(name string) (config.Template, bool) {
	allowed := p.Config.Provisioning.Templates
	if n := slices.IndexFunc(allowed, func(t config.Template) bool { return t.Name == name }); n >= 0 {
		return allowed[n], true
	}
	return config.Template{}, false
}

func (p *provisioner) showingJobs(ctx context.Context, i *api.Instance) context.Context {
	return jobs.For(ctx, jobs.Caller{Report: func(ctx context.Context, job api.Job) error {
		return jobs.Show(ctx, p.Log, resource.KeyOf(i), i.Metadata.UID, job)
	}})
}

// runTemplate runs while the host is still on the provisioning network.
func (p *provisioner) runTemplate(ctx context.Context, i *api.Instance) reconcile.Result {
	t, ok := p.template(i.Spec.Template)
	if !ok {
		return reconcile.Waiting("TemplateNotAllowed", "the operator no longer allows the template %q", i.Spec.Template)
	}
	install := i.Status.Install
	if install.Template == nil {
		// A back end may have started the image, which must not run here for as long as a job fails.
		if wait, off := p.powerOff(ctx, i); !off {
			return wait
		}
		install.Template = &api.TemplateRun{Name: t.Name, Serial: install.Serial}
		return reconcile.Again()
	}
	if err := p.checkHost(ctx, i); err != nil {
		return p.blocked(i, i.Status.Host.ExternalID, "apply the template", err)
	}
	done, err := p.Jobs.Advance(p.showingJobs(ctx, i), jobs.Job{Key: templateKey(i), Template: t.Job, Inputs: inputsOf(i)})
	if !done {
		return p.awaitJob(i, err, "RunningTemplate", "the template's job")
	}
	install.Template.Done = true
	return reconcile.Done("JobSucceeded", "the template %q has been applied", t.Name)
}

// checkHost refuses what a driver would. A playbook reaches the host by a way of
// its own, past the back end's checks.
func (p *provisioner) checkHost(ctx context.Context, i *api.Instance) error {
	found, err := p.Hosts.Get(ctx, i.Status.Host.ExternalID)
	switch {
	case err != nil:
		return err
	case otherStamp(&found, resource.OwnerOf(i)) != "":
		return backend.ErrNotOurs
	case found.BMCLost:
		return backend.ErrBMCLost
	case found.Maintenance:
		return backend.ErrMaintenance
	}
	return nil
}

func (p *provisioner) awaitJob(i *api.Instance, err error, reason, what string) reconcile.Result {
	if err != nil {
		p.deploys.releaseUnused(i)
	}
	var failure *jobs.Failure
	switch {
	case errors.As(err, &failure):
		return reconcile.Retry(err, string(failure.Reason), "%s is retried: %s", what, failure.Summary())
	case err != nil:
		return reconcile.Retry(err, "JobRunnerError", "%s is retried: the job runner failed, and the operator's log has the cause", what)
	}
	return reconcile.Waiting(reason, "waiting for %s to end", what).After(p.Jobs.PollInterval())
}

// stopTemplate comes before anything else is done to the host. A delete job is left to run.
func (p *provisioner) stopTemplate(ctx context.Context, i *api.Instance) reconcile.Result {
	if p.Jobs == nil || i.Status.Install.Template.Done {
		return reconcile.Next()
	}
	if stopped, err := p.Jobs.Stop(p.showingJobs(ctx, i), templateKey(i)); !stopped {
		return p.awaitJob(i, err, "CancelingTemplate", "the canceled template job")
	}
	return reconcile.Next()
}

// undoTemplate runs the delete job, with the host off and back on the provisioning network.
func (p *provisioner) undoTemplate(ctx context.Context, i *api.Instance) reconcile.Result {
	if t, _ := p.template(i.Status.Install.Template.Name); t.DeleteJob != "" && !p.holdsNoHost(i) {
		if wait, moved := p.move(ctx, i, api.WiringProvisioning); !moved {
			return wait
		}
		switch err := p.checkHost(ctx, i); {
		case isGone(err) && leaving(i):
			return leaveUnconfirmed(i)
		case err != nil:
			return p.blocked(i, i.Status.Host.ExternalID, "undo the template", err)
		}
		if i.Status.Install.Kept != 0 {
			i.Status.Install.Kept = 0 // the job may take the old system apart
			return reconcile.Again()
		}
		done, err := p.Jobs.Advance(p.showingJobs(ctx, i), jobs.Job{Key: templateKey(i), Template: t.DeleteJob, Intent: jobs.Remove})
		if !done {
			return p.awaitJob(i, err, "UndoingTemplate", "the template's delete job")
		}
	}
	return p.forgetTemplate(ctx, i)
}

func (p *provisioner) forgetTemplate(ctx context.Context, i *api.Instance) reconcile.Result {
	if p.Jobs != nil {
		if err := p.Jobs.Forget(ctx, templateKey(i)); err != nil {
			return reconcile.Error(err)
		}
	}
	i.Status.Install.Template = nil
	resource.RemoveCondition(i, api.ConditionTemplateApplied)
	return reconcile.Again()
}

// dropTemplate is for a forced deletion, which waits for no runner.
func (p *provisioner) dropTemplate(ctx context.Context, i *api.Instance) reconcile.Result {
	if p.Jobs != nil {
		brief, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		if _, err := p.Jobs.Stop(brief, templateKey(i)); err != nil {
			p.Logger.Warn("a deleted instance's job may still be running", zap.Stringer("resource", resource.KeyOf(i)), zap.Error(err))
		}
	}
	return p.forgetTemplate(ctx, i)
}

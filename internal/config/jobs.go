package config

import (
	"errors"
	"fmt"
	"slices"

	"github.com/metalbus/metalbus/pkg/api"
)

// Jobs configures the running of Ansible playbooks.
type Jobs struct {
	// Driver is the runner. Without one, nothing can use jobs.
	Driver
	// Prefix and a hyphen come before an action's name to make its template's.
	Prefix string `json:"prefix"`
	// Templates gives the whole name of the template for an action.
	Templates map[string]string `json:"templates,omitempty"`
	// PollInterval is the longest pause between looks at a running job.
	PollInterval api.Duration `json:"pollInterval"`
	// RetryAfter is the pause after a first failure. It doubles with each further one.
	RetryAfter api.Duration `json:"retryAfter"`
	// Timeout is how long after its launch a job is canceled.
	Timeout api.Duration `json:"timeout"`
}

// Template is a value that tenants may give an instance's spec.template.
type Template struct {
	Name string `json:"name"`
	// Job and DeleteJob are whole names of the runner's templates.
	Job       string `json:"job"`
	DeleteJob string `json:"deleteJob,omitempty"`
}

// TemplateNames lists what spec.template may be.
func (p Provisioning) TemplateNames() []string {
	var names []string
	for _, t := range p.Templates {
		names = append(names, t.Name)
	}
	return names
}

func (c *Config) validateJobs() error {
	problems := []error{
		positive("jobs.pollInterval", c.Jobs.PollInterval),
		positive("jobs.retryAfter", c.Jobs.RetryAfter),
		positive("jobs.timeout", c.Jobs.Timeout),
		check(len(c.Provisioning.Templates) == 0 || c.Jobs.Driver.Driver != "", "provisioning.templates: they run as jobs, so set jobs.driver"),
	}
	taken := []string{"", api.TemplateNoop}
	for i, t := range c.Provisioning.Templates {
		field := fmt.Sprintf("provisioning.templates[%d]", i)
		problems = append(problems,
			check(!slices.Contains(taken, t.Name), field+".name: is required, and must differ from noop and from the others"),
			check(t.Job != "", field+".job: is required"))
		taken = append(taken, t.Name)
	}
	return errors.Join(problems...)
}

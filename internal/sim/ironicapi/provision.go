package ironicapi

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"
)

// The provision states.
const (
	enroll       = "enroll"
	verifying    = "verifying"
	manageable   = "manageable"
	available    = "available"
	deploying    = "deploying"
	deployWait   = "wait call-back"
	deployFailed = "deploy failed"
	active       = "active"
	deleting     = "deleting"
	errored      = "error"
	cleaning     = "cleaning"
	cleanWait    = "clean wait"
	cleanFailed  = "clean failed"
)

// verb is a provision target: its first microversion, and the states that take it.
type verb struct {
	since int
	from  []string
	start func(s *Server, c *call, n *row, args record) error
}

var (
	deployable   = []string{available, deployFailed}
	undeployable = []string{active, deployWait, deployFailed, errored, rescued, rescueWait, rescueFailed, unrescueFailed}

	verbs = map[string]verb{
		"manage":   {4, []string{adoptFailed, enroll, available, cleanFailed, inspectFailed}, (*Server).manage},
		"adopt":    {17, []string{manageable, adoptFailed}, (*Server).adopt},
		"provide":  {4, []string{manageable}, (*Server).provide},
		"clean":    {15, []string{manageable}, (*Server).cleanByHand},
		"abort":    {13, []string{deployWait, rescueWait, cleanWait, inspectWait}, (*Server).abort},
		"inspect":  {6, []string{manageable, inspectFailed}, (*Server).inspect},
		"active":   {1, deployable, (*Server).deploy},
		"deploy":   {73, deployable, (*Server).deploy},
		"rebuild":  {1, []string{active, deployFailed, errored}, (*Server).deploy},
		"deleted":  {1, undeployable, (*Server).undeploy},
		"rescue":   {38, []string{active, rescued, rescueFailed, unrescueFailed}, (*Server).rescue},
		"unrescue": {38, []string{rescued, rescueFailed, unrescueFailed}, (*Server).unrescue},
		"undeploy": {73, undeployable, (*Server).undeploy},
	}
)

func (s *Server) provision(c *call, n *row) (any, error) {
	args, err := c.arguments("target", "configdrive", "deploy_steps", "clean_steps", "disable_ramdisk", "rescue_password")
	if err != nil {
		return nil, err
	}
	target := args.text("target")
	v := verbs[target]
	deploys := target == "active" || target == "rebuild"
	switch {
	case c.version < v.since:
		return nil, errNotAcceptable
	case (deploys || target == "deploy") && n.Fields.flag("maintenance"):
		return nil, invalid("The provisioning operation can't be performed on node %s because it's in maintenance mode.", n.uuid())
	case !slices.Contains(v.from, n.state()):
		return nil, cmp.Or(checkUnlocked(n), wrongState(target, n))
	case !deploys && (args["configdrive"] != nil || args["deploy_steps"] != nil):
		return nil, invalid("A config drive and deploy_steps are only valid when setting target provision state to active or rebuild")
	case target != "clean" && args["clean_steps"] != nil:
		return nil, invalid(`"clean_steps" is only valid when setting target provision state to clean`)
	}
	if err := cmp.Or(checkConfigDrive(c, args["configdrive"]), checkDeploySteps(c, args["deploy_steps"]), checkUnlocked(n)); err != nil {
		return nil, err
	}
	if err := v.start(s, c, n, args); err != nil || target == "abort" && len(n.Steps) > 0 {
		return nil, err
	}
	s.advance(n)
	return nil, nil
}

// begin replaces whatever the conductor was doing to n.
func (s *Server) begin(n *row, step, target string) {
	n.Steps = []string{step}
	s.set(n, record{"target_provision_state": target, "last_error": nil})
}

func (s *Server) manage(_ *call, n *row, _ record) error {
	if n.state() == enroll {
		s.begin(n, "verify", manageable)
	} else {
		s.settle(n, manageable)
	}
	return nil
}

func (s *Server) provide(_ *call, n *row, _ record) error {
	if n.Fields.flag("retired") {
		return invalid("The providing operation can't be performed on node %s because it is retired.", n.uuid())
	}
	s.begin(n, "start cleaning", available)
	if s.cleanAutomatically(n) == "" {
		n.Steps = nil
	}
	return nil
}

func (s *Server) cleanByHand(_ *call, n *row, args record) error {
	steps, _ := args["clean_steps"].([]any)
	switch {
	case len(steps) == 0:
		return invalid(`"clean_steps" is required when setting target provision state to clean`)
	case n.Fields.flag("maintenance"):
		return invalid("The cleaning operation can't be performed on node %s because it's in maintenance mode.", n.uuid())
	}
	n.CleanSteps = nil
	for _, step := range steps {
		fields, _ := step.(map[string]any)
		n.CleanSteps = append(n.CleanSteps, record(fields).text("interface")+"."+record(fields).text("step"))
	}
	s.begin(n, "start cleaning", manageable)
	return nil
}

func (s *Server) abort(c *call, n *row, _ record) error {
	if n.state() == deployWait && c.version < 110 {
		return errNotAcceptable
	}
	if n.state() == inspectWait {
		return s.abortInspection(c, n)
	}
	if n.state() == rescueWait { // the power stays as it is
		n.Steps, n.stepTimer = nil, nil
		s.fail(n, rescueFailed, "By request, the rescue operation was aborted.")
	}
	// No step for which a deploy waits can be aborted: Ironic only notes the wish.
	if n.state() == cleanWait {
		n.Steps = nil
		_ = s.run(n, "") // Ironic tries
		text := "By request, the clean operation was aborted"
		if step := n.Fields.object("clean_step"); step != nil {
			text += fmt.Sprintf(` during or after the completion of step "deploy.%s"`, step.text("step"))
		}
		s.fail(n, cleanFailed, "%s", text)
		s.set(n, record{"clean_step": nil})
	}
	return nil
}

func (s *Server) undeploy(_ *call, n *row, _ record) error {
	if n.Fields.flag("protected") {
		return protected(n)
	}
	s.begin(n, "tear down", available)
	return nil
}

func (s *Server) deploy(_ *call, n *row, args record) error {
	if n.Fields.flag("protected") {
		return protected(n)
	}
	info := n.Fields.object("instance_info")
	image := info.text("image_source")
	if image != "" && !strings.Contains(image, "://") && uuid.Validate(image) != nil {
		return refuse(http.StatusInternalServerError, "Validation of image href %s failed, reason: Scheme-less image href is not a UUID.", image)
	}
	if drive := args["configdrive"]; drive != nil {
		info = info.with("configdrive", drive)
		s.set(n, record{"instance_info": map[string]any(info)})
	}
	steps, _ := args["deploy_steps"].([]any)
	n.Boot = !slices.ContainsFunc(steps, func(v any) bool {
		step := record(v.(map[string]any))
		return step["interface"] == "deploy" && step["step"] == "boot_instance" && fmt.Sprint(step["priority"]) == "0"
	})
	s.begin(n, "start deploying", active)
	return nil
}

var (
	base64Text = regexp.MustCompile(`^[A-Za-z0-9+/=\r\n]*$`)
	digits     = regexp.MustCompile(`^[0-9]+$`)
)

func checkConfigDrive(c *call, drive any) error {
	switch drive := drive.(type) {
	case nil:
		return nil
	case string:
		if strings.Contains(drive, "://") || base64Text.MatchString(drive) {
			return nil
		}
	case map[string]any:
		for key, value := range drive {
			if !fitsConfigDrive(key, value) {
				return invalid("Invalid configdrive format: %s is not valid under any of the given schemas", key)
			}
		}
		if c.version < 56 || drive["vendor_data"] != nil && c.version < 59 {
			return invalid("Providing a JSON object for configdrive is only supported starting with API version 1.56, and vendor_data with 1.59")
		}
		return nil
	}
	return invalid("Invalid configdrive format: it is neither a JSON, nor a URL, nor a base64 string")
}

func fitsConfigDrive(key string, value any) bool {
	switch value.(type) {
	case map[string]any:
		return slices.Contains([]string{"meta_data", "network_data", "vendor_data", "user_data"}, key)
	case string, []any, nil:
		return key == "user_data"
	}
	return false
}

func checkDeploySteps(c *call, value any) error {
	if value == nil {
		return nil
	}
	if c.version < 69 {
		return refuse(http.StatusNotAcceptable, "Request not acceptable. The minimal required API version should be 1.69")
	}
	steps, ok := value.([]any)
	if !ok || slices.ContainsFunc(steps, func(v any) bool {
		fields, _ := v.(map[string]any)
		step := record(fields)
		return len(step) != 4 || step.text("step") == "" || step.object("args") == nil || !digits.MatchString(fmt.Sprint(step["priority"])) ||
			!slices.Contains([]string{"deploy", "power", "management", "bios", "raid", "firmware"}, step.text("interface"))
	}) {
		return invalid("Invalid deploy_steps: each needs exactly an interface, a step, args and a priority")
	}
	return nil
}

// powerSteps gives the step for each power target.
var powerSteps = map[string]string{
	"power on": powerOn, "power off": powerOff, "rebooting": "reboot", softPowerOff: softPowerOff, "soft rebooting": "reboot",
}

func (s *Server) power(c *call, n *row) (any, error) {
	args, err := c.arguments("target", "timeout")
	if err != nil {
		return nil, err
	}
	target := args.text("target")
	step := powerSteps[target]
	switch {
	case c.version < 27 && (strings.HasPrefix(target, "soft") || args["timeout"] != nil):
		return nil, errNotAcceptable
	case step == "" || n.state() == cleaning || n.state() == cleanWait:
		return nil, wrongState(target, n)
	case strings.HasSuffix(target, "off") && n.Fields.flag("disable_power_off"):
		return nil, conflict("Failed to set node power state to %s.", target)
	}
	if err := checkUnlocked(n); err != nil {
		return nil, err
	}
	n.Steps = append(n.Steps, step)
	s.set(n, record{"target_power_state": powerState(!strings.HasSuffix(target, "off")), "last_error": nil})
	s.advance(n)
	return nil, nil
}

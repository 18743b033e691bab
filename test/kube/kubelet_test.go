//go:build real && linux

package kube

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/metalbus/metalbus/internal/kubeclient"
)

// podSpec is the part of Kubernetes' that kubelet carries out.
type podSpec struct {
	ServiceAccountName           string
	AutomountServiceAccountToken *bool
	SecurityContext              struct{ RunAsUser, RunAsGroup, FSGroup uint32 }
	Volumes                      []volume
	Containers                   []struct {
		Image         string
		Command, Args []string
		Env           []struct {
			Name, Value string
			ValueFrom   struct{ FieldRef struct{ FieldPath string } }
		}
		Ports []struct {
			Name          string
			ContainerPort int
		}
		VolumeMounts                                []struct{ Name, MountPath string }
		StartupProbe, LivenessProbe, ReadinessProbe *probe
	}
}

type probe struct{ HTTPGet struct{ Path, Port string } }

type volume struct {
	Name              string
	ConfigMap, Secret *struct {
		Name, SecretName string
		DefaultMode      fs.FileMode
		Items            []struct{ Key, Path string }
	}
}

func decode[T any](t *testing.T, value any) (into T) {
	t.Helper()
	text, err := json.Marshal(value)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &into))
	return into
}

// kubelet runs a pod as a local process: as the pod's user, in a network
// namespace, and in a root folder that has only its program and its mounts.
type kubelet struct {
	*cluster
	*podNetwork
	// images has each image's entry point, which it keeps under its own name in /.
	images map[string]string
	// hosts stands in for the cluster's DNS.
	hosts string
}

type pod struct {
	*place
	spec podSpec
	root string
}

func (k *kubelet) start(name string, workload *unstructured.Unstructured) *pod {
	t := k.cluster.t
	t.Helper()
	p := &pod{place: k.place(name), spec: decode[podSpec](t, at(workload, "spec.template.spec")), root: t.TempDir()}
	require.Len(t, p.spec.Containers, 1)
	c, user := p.spec.Containers[0], p.spec.SecurityContext
	require.Contains(t, k.images, c.Image)
	entryPoint := "/" + filepath.Base(k.images[c.Image])
	require.NoError(t, errors.Join(os.Chmod(p.root, 0o755), os.Link(k.images[c.Image], p.root+entryPoint), p.put("/etc/hosts", k.hosts, 0o644)))
	k.mount(p)

	if len(c.Command) == 0 {
		c.Command = []string{entryPoint}
	}
	log, err := os.CreateTemp(t.TempDir(), "log")
	require.NoError(t, err)
	defer log.Close()
	cmd := &exec.Cmd{
		Path: c.Command[0], Args: slices.Concat(c.Command, c.Args), Env: k.environment(name, p), Dir: "/", Stdout: log, Stderr: log,
		SysProcAttr: &syscall.SysProcAttr{Chroot: p.root, Credential: &syscall.Credential{Uid: user.RunAsUser, Gid: user.RunAsGroup, Groups: []uint32{user.FSGroup}}},
	}
	require.NoError(t, p.Do(cmd.Start))
	t.Cleanup(func() {
		_, _ = cmd.Process.Kill(), cmd.Wait() // it is killed, or has failed the test
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("pod %s:\n%s", name, text)
		}
	})
	return p
}

func (k *kubelet) environment(name string, p *pod) []string {
	host, port, err := net.SplitHostPort(strings.TrimPrefix(k.rest.Host, "https://"))
	require.NoError(k.cluster.t, err)
	env := []string{"KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port}
	for _, v := range p.spec.Containers[0].Env {
		if v.ValueFrom.FieldRef.FieldPath == "metadata.name" {
			v.Value = name
		}
		env = append(env, v.Name+"="+v.Value)
	}
	return env
}

func (k *kubelet) mount(p *pod) {
	t := k.cluster.t
	if automount := p.spec.AutomountServiceAccountToken; automount == nil || *automount {
		for name, text := range map[string]string{"token": k.token(p.spec.ServiceAccountName), "ca.crt": string(k.rest.CAData), "namespace": k.Namespace} {
			require.NoError(t, p.put("/var/run/secrets/kubernetes.io/serviceaccount/"+name, text, 0o640))
		}
	}
	for _, m := range p.spec.Containers[0].VolumeMounts {
		i := slices.IndexFunc(p.spec.Volumes, func(v volume) bool { return v.Name == m.Name })
		if i < 0 { // a StatefulSet's claim
			dir := p.root + m.MountPath
			require.NoError(t, errors.Join(os.MkdirAll(dir, 0o755), os.Chown(dir, 0, int(p.spec.SecurityContext.FSGroup)), os.Chmod(dir, 0o775)))
			continue
		}
		files, mode := k.contents(p.spec.Volumes[i])
		for name, text := range files {
			require.NoError(t, p.put(m.MountPath+"/"+name, text, mode))
		}
	}
}

func (k *kubelet) contents(v volume) (map[string]string, fs.FileMode) {
	t, source, all := k.cluster.t, v.ConfigMap, map[string]string{}
	if source != nil {
		all = decode[map[string]string](t, at(k.get(kubeclient.ConfigMaps, source.Name), "data"))
	} else {
		source = v.Secret
		for key, data := range decode[map[string][]byte](t, at(k.get(kubeclient.Secrets, source.SecretName), "data")) {
			all[key] = string(data)
		}
	}
	if len(source.Items) == 0 {
		return all, source.DefaultMode
	}
	chosen := map[string]string{}
	for _, item := range source.Items {
		require.Contains(t, all, item.Key)
		chosen[item.Path] = all[item.Key]
	}
	return chosen, source.DefaultMode
}

func (p *pod) put(path, text string, mode fs.FileMode) error {
	path = p.root + path
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), mode), os.Chown(path, 0, int(p.spec.SecurityContext.FSGroup)))
}

// probe asks each of the pod's probes once.
func (p *pod) probe() error {
	c, ports := p.spec.Containers[0], map[string]int{}
	for _, port := range c.Ports {
		ports[port.Name] = port.ContainerPort
	}
	if c.LivenessProbe == nil || c.ReadinessProbe == nil {
		return errors.New("the pod lacks a probe")
	}
	for _, probe := range []*probe{cmp.Or(c.StartupProbe, c.LivenessProbe), c.LivenessProbe, c.ReadinessProbe} {
		if _, err := p.fetch(ports[probe.HTTPGet.Port], probe.HTTPGet.Path); err != nil {
			return err
		}
	}
	return nil
}

func (p *pod) fetch(port int, path string) (string, error) {
	client := http.Client{Transport: &http.Transport{DialContext: p.dial, DisableKeepAlives: true}}
	url := fmt.Sprintf("http://%s:%d%s", p.address, port, path)
	answer, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	if answer.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, answer.Status, body)
	}
	return string(body), err
}

package cli

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/kube/keeper"
	"github.com/metalbus/metalbus/internal/kube/kubeclient"
	"github.com/metalbus/metalbus/internal/kube/mark"
	"github.com/metalbus/metalbus/internal/kube/workload"
)

func kubeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "kube", Short: "Run the services on Kubernetes"}
	name := cmd.PersistentFlags().String("name", "metalbus", "`NAME` of the installation and its ConfigMap, which begins the objects' names")
	checkName := func(cmd *cobra.Command, args []string) error {
		if err := cobra.NoArgs(cmd, args); err != nil {
			return err
		}
		return workload.CheckName(*name)
	}
	for _, sub := range []*cobra.Command{renderCommand(name), reconcileCommand(name)} {
		sub.Args = checkName
		cmd.AddCommand(sub)
	}
	cmd.AddCommand(scheduledBackupCommand(), copyMarkCommand(name))
	return cmd
}

func renderCommand(name *string) *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "render [-f FILE]",
		Short: "Print each service's Deployment and rights",
		Long: `Prints a Deployment and a ServiceAccount for each service, and a Role for those
that use one. The pods mount metalbus.yaml from the ConfigMap --name.`,
		Example: "  metalbus kube render -f workloads.yaml | kubectl apply -n metalbus -f -",
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := readWorkloads(file)
			if err != nil {
				return usageError("workloads %s: %w", file, err)
			}
			return workload.Installation{Name: *name, Settings: settings}.Print(cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVarP(&file, "file", "f", "", "`FILE` that sets the image, replicas, resources and placement")
	return cmd
}

func readWorkloads(path string) (workload.Settings, error) {
	if path == "" {
		return workload.Default(), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return workload.Settings{}, err
	}
	defer file.Close()
	return workload.Read(file)
}

func reconcileCommand(name *string) *cobra.Command {
	var (
		cluster kubeclient.Settings
		once    bool
		listen  string
	)
	cmd := &cobra.Command{
		Use:   "reconcile",
		Short: "Keep each service's Deployment and rights in place",
		Long: `Reads metalbus.yaml and workloads.yaml from the ConfigMap --name, and keeps the
objects that "kube render" prints in its namespace, until it is stopped. It
writes only what differs, and logs each write as JSON to standard error.`,
		Example: "  metalbus kube reconcile --namespace metalbus --once",
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := kubeclient.New(cluster)
			if err != nil {
				return err
			}
			k := &keeper.Keeper{Client: client, Name: *name, Logger: daemon.NewLogger(cmd.ErrOrStderr(), zap.InfoLevel)}
			if once {
				return k.Pass(cmd.Context())
			}
			return whileAnswering(cmd.Context(), k.Run, listen, "/readyz", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if !k.Settled() {
					http.Error(w, "the services have not rolled out; see their Deployments, and this log", http.StatusServiceUnavailable)
				}
			}))
		},
	}
	cmd.Flags().StringVar(&cluster.KubeconfigFile, "kubeconfig", "", "kubeconfig `FILE` (default as for kubectl, else the pod's ServiceAccount)")
	cmd.Flags().StringVarP(&cluster.Namespace, "namespace", "n", "", "`NAMESPACE` (default the kubeconfig's, or the pod's)")
	cmd.Flags().BoolVar(&once, "once", false, "make one pass and exit")
	cmd.Flags().StringVar(&listen, "listen", "", "`ADDRESS` for /healthz, and /readyz, which tells whether every service has rolled out")
	return cmd
}

func copyMarkCommand(name *string) *cobra.Command {
	return &cobra.Command{
		Use:   "copy-mark FILE",
		Short: "Keep a copy of the high-water mark in a ConfigMap, as janitor's pods do",
		Long: `Copies FILE to the ConfigMap NAME-mark whenever it changes, until it is stopped.
A new pod learns from that copy whether the store was emptied or has gone back.`,
		Example: "  metalbus kube copy-mark /var/lib/metalbus/store.mark",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := kubeclient.New(kubeclient.Settings{})
			if err != nil {
				return err
			}
			copier := &mark.Copier{Client: client, Name: *name, File: args[0], Logger: daemon.NewLogger(cmd.ErrOrStderr(), zap.InfoLevel)}
			copier.Run(cmd.Context())
			return nil
		},
	}
}

// whileAnswering runs work, and meanwhile serves /healthz and one more path, if there is an address.
func whileAnswering(ctx context.Context, work func(context.Context), address, path string, handler http.Handler) error {
	if address != "" {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		routes := http.NewServeMux()
		routes.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
		routes.Handle("GET "+path, handler)
		server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
		defer server.Close()
		go func() { _ = server.Serve(listener) }() // the liveness probe notices an early end
	}
	work(ctx)
	return nil
}

package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/internal/store/backup"
)

// backupFileCommand gives cmd the flags that find an installation's store and key.
func backupFileCommand(cmd *cobra.Command, run func(file string, c config.NATS, passphrase string) error) *cobra.Command {
	var configFile, keyFile string
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		c, err := config.Load(configFile)
		if err != nil {
			return usageError("%w", err)
		}
		holder := c.NATS
		if keyFile != "" {
			holder = config.NATS{KeyFile: keyFile}
		}
		keys, err := account.KeysOf(holder)
		if err != nil {
			return err
		}
		if keys == nil {
			return usageError("configuration %s has no key to encrypt a backup with: give --key a file of 64 random hex digits", configFile)
		}
		return run(args[0], dev.OwnStore(configFile, c.NATS), keys.BackupPassphrase())
	}
	cmd.Flags().StringVar(&configFile, "config", filepath.Join(defaultDir, install.ConfigFile), "the installation's configuration `FILE`")
	cmd.Flags().StringVar(&keyFile, "key", "", "key `FILE` of the backup (default the installation's)")
	return cmd
}

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write every resource, its history and its secrets to an encrypted file",
		Long: `Copies the store, whether or not the services run. FILE must not exist. It is
encrypted with the installation's key, which it does not hold: keep that too.`,
		Example: "  metalbus backup metalbus.backup --config /etc/metalbus/metalbus.yaml",
	}
	return backupFileCommand(cmd, func(path string, c config.NATS, passphrase string) error {
		if _, err := os.Lstat(path); err == nil {
			return usageError("%s exists, and backup replaces nothing: choose another name", path)
		}
		if _, err := os.Stat(c.StoreDir); c.Embedded() && errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("nats.storeDir: there is no store in %s", c.StoreDir)
		}
		file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
		if err != nil {
			return err
		}
		defer file.Cleanup() //nolint:errcheck // at worst an encrypted part stays behind
		b, err := bus.Visit(cmd.Context(), c)
		if err != nil {
			return err
		}
		defer b.Close()
		summary, err := backup.Write(cmd.Context(), b.JS, file, passphrase)
		if err == nil {
			err = file.CloseAtomicallyReplace()
		}
		if err != nil {
			return fmt.Errorf("back up to %s: %w", path, err)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s: %s.\n", path, contents(summary))
		return nil
	})
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty store from a backup",
		Long: `Checks all of FILE, and copies it into an empty store. Stop every service first.
When they start again, each host that disagrees with its restored record is
marked Disputed, and left as it is: "metalbus doctor" lists them.`,
		Example: "  metalbus restore metalbus.backup --config /etc/metalbus/metalbus.yaml",
	}
	return backupFileCommand(cmd, func(path string, c config.NATS, passphrase string) error {
		file, err := os.Open(path)
		if err != nil {
			return usageError("%w", err)
		}
		defer file.Close()
		archive, err := backup.Open(file, passphrase)
		if err != nil {
			return fmt.Errorf("restore %s: %w", path, err)
		}
		b, err := bus.Visit(cmd.Context(), c)
		if err != nil {
			return err
		}
		defer b.Close()
		summary, err := archive.Restore(cmd.Context(), backup.Target{JetStream: b.JS, Replicas: c.Replicas, MaxBytes: c.MaxBytes})
		if err != nil {
			return fmt.Errorf("restore %s: %w", path, err)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Restored %s.\nStart the services, and run `metalbus doctor` to see which hosts are disputed.\n"+
			"Credentials that were revoked after the backup work again: revoke them anew.\n", contents(summary))
		return nil
	})
}

func contents(s backup.Summary) string {
	return fmt.Sprintf("%s and %s, as of %s", english.Plural(s.Events, "event", ""), english.Plural(s.Requests, "waiting request", ""), s.Time.Format(time.RFC3339))
}

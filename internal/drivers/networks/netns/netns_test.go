//go:build real && linux

package netns_test

import (
	"fmt"
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

func TestMain(m *testing.M) {
	play := netns.Isolate
	if role := roles[os.Getenv(roleVar)]; role != nil {
		play = role
	}
	if err := play(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

func ensure(t *testing.T, dir netns.Dir, name string) *netns.Namespace {
	t.Helper()
	ns, err := dir.Ensure(name)
	require.NoError(t, err)
	t.Cleanup(func() {
		ns.Close()
		assert.NoError(t, dir.Remove(name))
	})
	return ns
}

func hasLink(ns *netns.Namespace, name string) bool {
	_, err := netns.In(ns, func() (*net.Interface, error) { return net.InterfaceByName(name) })
	return err == nil
}

func TestANamespaceLastsUntilItIsRemoved(t *testing.T) {
	dir := netns.Dir(t.TempDir() + "/made/on/demand")
	first := ensure(t, dir, "a")
	links, err := first.Netlink()
	require.NoError(t, err)
	require.NoError(t, links.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "marker"}}))
	links.Close()
	require.NoError(t, first.Close())
	require.Error(t, first.Do(func() error { return nil }), "it is closed")

	assert.True(t, hasLink(ensure(t, dir, "a"), "marker"))
	assert.False(t, hasLink(ensure(t, dir, "b"), "marker"))
	require.NoError(t, dir.Remove("a"))
	names, err := dir.List()
	require.NoError(t, err)
	assert.Equal(t, []string{"b"}, names)
	assert.False(t, hasLink(ensure(t, dir, "a"), "marker"))
}

func TestAStaleFileIsNotANamespace(t *testing.T) {
	dir := netns.Dir(t.TempDir())
	for _, name := range []string{"reused", "removed"} {
		require.NoError(t, os.WriteFile(dir.Path(name), nil, 0o600))
		_, err := dir.Open(name)
		require.ErrorIs(t, err, netns.ErrNotFound)
	}
	names, err := dir.List()
	require.NoError(t, err)
	assert.Empty(t, names)
	assert.True(t, hasLink(ensure(t, dir, "reused"), "lo"))
	require.NoError(t, dir.Remove("removed"))
	assert.NoFileExists(t, dir.Path("removed"))
}

func TestANameStaysInItsFolder(t *testing.T) {
	dir := netns.Dir(t.TempDir() + "/inner")
	for _, name := range []string{"", ".", "..", "../a", "a/b", ".owner"} {
		_, err := dir.Ensure(name)
		assert.ErrorContains(t, err, "cannot name")
		assert.ErrorContains(t, dir.Remove(name), "cannot name")
	}
}

func TestNoThreadComesBackFromANamespace(t *testing.T) {
	home, err := os.Readlink("/proc/self/ns/net")
	require.NoError(t, err)
	ns := ensure(t, netns.Dir(t.TempDir()), "a")
	var group errgroup.Group
	for range 200 {
		group.Go(func() error {
			err := ns.Do(func() error {
				inside, err := os.Readlink("/proc/thread-self/ns/net")
				assert.NotEqual(t, home, inside)
				assert.NotEqual(t, os.Getpid(), unix.Gettid(), "the main thread was used")
				return err
			})
			after, _ := os.Readlink("/proc/thread-self/ns/net")
			assert.Equal(t, home, after)
			return err
		})
	}
	require.NoError(t, group.Wait())
}

// Command remediator is an outside controller for the strategy
// external-baremetal. Its repair is a restart; a real one might open a ticket
// or reset the BMC.
//
//	go run ./examples/remediator -context .metalbus/operator.json
//
// It keeps its progress on the instance, so it can be stopped at any moment.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// restartedFor holds the serial of the last request that was acted on.
const restartedFor = "remediator.example/restarted-for"

var instanceKind = api.KindOf(&api.Instance{})

func main() {
	path := flag.String("context", os.Getenv("METALBUS_CONTEXT"), "the context `file` of the operator, or of one tenant")
	flag.Parse()
	settings, err := client.LoadContext(*path)
	if err != nil {
		log.Fatal(err)
	}
	c, err := client.Connect(settings)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for {
		err := follow(ctx, c)
		if ctx.Err() != nil {
			return
		}
		log.Print("starting again: ", err)
		time.Sleep(time.Second)
	}
}

// follow looks at every instance, and then at each that changes.
func follow(ctx context.Context, c *client.Client) error {
	operator := c.Tenant() == api.Fleet
	items, cursor, err := c.List(ctx, instanceKind, client.ListOptions{AllTenants: operator})
	if err != nil {
		return err
	}
	for _, item := range items {
		if err := consider(ctx, c, item.Object); err != nil {
			return err
		}
	}
	for event, err := range c.Watch(ctx, client.Filter{Kind: instanceKind, AllTenants: operator, Cursor: cursor}) {
		var o api.Object
		if err == nil {
			o, err = event.Object()
		}
		if err == nil {
			err = consider(ctx, c, o)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func requested(o api.Object) bool {
	_, annotated := o.Head().Metadata.Annotations[api.AnnotationExternalRemediation]
	return annotated && o.Head().Metadata.Deletion == nil
}

// consider reads the instance again: an event only wakes, and may be old.
func consider(ctx context.Context, c *client.Client, o api.Object) error {
	if !requested(o) {
		return nil
	}
	meta := o.Head().Metadata
	if c.Tenant() == api.Fleet {
		c = c.For(meta.Tenant)
	}
	now, err := c.Get(ctx, instanceKind, meta.Name)
	if err == nil && requested(now.Object) {
		err = repair(ctx, c, now.Object.(*api.Instance))
	}
	if client.HasCode(err, events.CodeNotFound) || client.HasCode(err, events.CodeConflict) {
		return nil // it has changed, and that event follows
	}
	return err
}

// repair takes the next step, and removes the annotation last of all.
func repair(ctx context.Context, c *client.Client, i *api.Instance) (err error) {
	if i.Status.Remediation == nil {
		return nil
	}
	serial := strconv.FormatInt(i.Status.Remediation.Serial, 10)
	atRest := i.Status.Phase == api.PhaseReady || i.Status.Phase == api.PhaseStopped
	switch {
	case i.Metadata.Annotations[restartedFor] != serial:
		log.Printf("restarting %s/%s", i.Metadata.Tenant, i.Metadata.Name)
		i.Metadata.Annotations = map[string]string{restartedFor: serial}
		i.Spec.RestartTrigger++
		_, err = c.Apply(ctx, i)
	case i.Status.RestartTrigger >= i.Spec.RestartTrigger && atRest:
		log.Printf("done with %s/%s", i.Metadata.Tenant, i.Metadata.Name)
		_, err = c.RemoveAnnotation(ctx, i, api.AnnotationExternalRemediation)
	}
	return err
}

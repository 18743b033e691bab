// Command publish asks for an instance, prints its events until it is ready, and
// then deletes it. Run it beside `metalbus dev`:
//
//	go run ./examples/publish
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	settings, err := client.LoadContext(cmp.Or(os.Getenv("METALBUS_CONTEXT"), ".metalbus/context.json"))
	if err != nil {
		return err
	}
	c, err := client.Connect(settings)
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Minute)
	defer cancel()

	instance := &api.Instance{Spec: api.InstanceSpec{HostType: "small", Template: api.TemplateNoop}}
	kind, name := api.KindOf(instance), fmt.Sprint("example-", time.Now().UnixMilli())
	instance.Metadata.Name = name
	// Apply publishes the request and waits for its outcome. A rejection is an error.
	outcome, err := c.Apply(ctx, instance)
	if err != nil {
		return err
	}

	// Watch starts with the history, so nothing since the request is missed.
	for event, err := range c.Watch(ctx, client.Filter{Kind: kind, Name: name}) {
		if err != nil {
			return err
		}
		fmt.Println(event.Type)
		switch event.What() {
		case events.Ready:
			// The uid is a precondition: no later instance of this name is deleted.
			_, err = c.Delete(ctx, kind, name, events.DeletionRequest{Metadata: events.Preconditions{UID: outcome.UID}})
		case events.Failed:
			err = fmt.Errorf("%s has failed: see `metalbus describe instance %[1]s`", name)
		case events.Deleted:
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Command terraform-provider-metalbus lets Terraform and OpenTofu manage Metalbus's
// resources. Its attributes are made from the kinds' JSON schemas. It is a module of its
// own, outside the workspace, so that the product does not carry its dependencies.
package main

import (
	"context"
	"log"

	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
)

func main() {
	newProvider := func() provider.Provider { return &metalbus{} }
	if err := providerserver.Serve(context.Background(), newProvider, providerserver.ServeOpts{Address: "metalbus.io/metalbus/metalbus"}); err != nil {
		log.Fatal(err)
	}
}

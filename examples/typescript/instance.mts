// Makes an instance with a client that is generated from /openapi.json, as docs/http.md describes.
import createClient from "openapi-fetch";
import type { paths } from "./metalbus.js";

/** Gives a line for each instance of the application, once the new one is ready. */
export async function launch(baseUrl: string, token: string, tenant: string): Promise<string> {
  const metalbus = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${token}` } });
  const params = { path: { tenant, name: "web-1" } };

  const made = await metalbus.PUT("/v1/tenants/{tenant}/instances/{name}", {
    params,
    body: { spec: { hostType: "small", template: "noop" } },
  });
  if (made.error) throw new Error(made.error.detail);

  for (;;) {
    const { data, error } = await metalbus.GET("/v1/tenants/{tenant}/instances/{name}", { params });
    if (error && error.code !== "NotFound") throw new Error(error.detail);
    if (data?.status?.phase === "Ready") break;
    if (data?.status?.phase === "Failed") throw new Error("web-1 has failed");
    await new Promise((resume) => setTimeout(resume, 200));
  }

  const labelled = await metalbus.PATCH("/v1/tenants/{tenant}/instances/{name}", {
    params,
    body: { metadata: { labels: { app: "web" } } },
  });
  if (labelled.error) throw new Error(labelled.error.detail);

  const list = await metalbus.GET("/v1/tenants/{tenant}/instances", {
    params: { path: { tenant }, query: { labelSelector: "app=web" } },
  });
  if (list.error) throw new Error(list.error.detail);
  return list.data.items.map((i) => `${i.metadata?.name} ${i.status?.networkAttachments?.[0]?.address}`).join("\n");
}

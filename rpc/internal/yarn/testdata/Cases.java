import java.io.*;
import java.nio.file.*;
import java.security.PrivilegedExceptionAction;
import java.util.*;
import java.util.concurrent.Callable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.*;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.util.ToolRunner;
import org.apache.hadoop.yarn.api.ApplicationMasterProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.*;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.api.*;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.cli.*;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/** Drives a cluster with Hadoop's own clients, and prints each case with its failure, if any. */
public class Cases {
  static final YarnConfiguration conf = new YarnConfiguration();
  static final Resource SMALL = Resource.newInstance(256, 1);
  static final Priority PRIORITY = Priority.newInstance(1);
  static final Path WORK = Path.of(System.getenv("WORK"));
  static YarnClient yarn;

  interface Action { void run() throws Exception; }

  public static void main(String[] args) throws Exception {
    conf.setLong("yarn.client.application-client-protocol.poll-interval-ms", 20);
    yarn = client(conf);
    run("ten and then eleven", Cases::tenThenEleven);
    run("a lost response is sent again by the next leader", Cases::lostResponse);
    run("containers start, stop and exit", Cases::containers);
    run("blacklists, hosts and notices", Cases::places);
    run("a second attempt", () -> attempts(false));
    run("a second attempt that keeps its containers", () -> attempts(true));
    run("the command classes list, show and kill", Cases::commands);
    run("what cannot run is refused", Cases::refusals);
    run("no token, a wrong one and another app's", Cases::tokens);
    run("users keep to their own, until they are revoked", Cases::users);
    run("an expired token can only follow its running apps", Cases::expiry);
    System.exit(0);
  }

  static void run(String name, Action action) throws Exception {
    System.out.println("case " + name);
    try {
      action.run();
    } catch (Exception | AssertionError e) {
      e.printStackTrace(System.out);
    }
    System.out.println("end");
    for (var app : yarn.getApplications()) yarn.killApplication(app.getApplicationId());
    await(() -> yarn.getNodeReports().stream().allMatch(node -> node.getNumContainers() == 0));
  }

  static void tenThenEleven() throws Exception {
    bobbin("node resize agent-1 cpu=16");
    bobbin("node drain agent-2 --deadline 0s");
    bobbin("node drain agent-1 --deadline 0s");
    var m = new Master(unmanaged("eleven"));
    m.ask(10);
    check(m.beat().getAllocatedContainers().size(), 0);
    // These grants are made between two calls, and the second asks for eleven.
    bobbin("node drain agent-1 --cancel");
    bobbin("node drain agent-2 --cancel");
    await(() -> used(m.app) == 10);
    m.ask(1);
    m.until(() -> m.granted.size() >= 11);
    for (int i = 0; i < 5; i++) m.beat();
    check(m.granted.size(), 11);
    check(used(m.app), 11);
    m.rm.unregisterApplicationMaster(FinalApplicationStatus.SUCCEEDED, "done", "http://history/1");
    var report = yarn.getApplicationReport(m.app);
    check(report.getFinalApplicationStatus(), FinalApplicationStatus.SUCCEEDED);
    check(report.getTrackingUrl(), "http://history/1");
    bobbin("node resize agent-1 cpu=4");
  }

  static void lostResponse() throws Exception {
    var app = unmanaged("lost");
    var rm = as(masterToken(app), () -> ClientRMProxy.createRMProxy(conf, ApplicationMasterProtocol.class));
    refused("ApplicationMasterNotRegistered", () -> rm.allocate(asking(0, 2)));
    for (int i = 0; i < 2; i++) rm.registerApplicationMaster(RegisterApplicationMasterRequest.newInstance("", 0, ""));
    var first = rm.allocate(asking(0, 2));
    check(first.getAllocatedContainers().size(), 2);

    var leader = bobbin("status -o json").replaceAll("(?s).*?\"leader\": \"(.*?)\".*", "$1");
    var pid = Files.readString(Path.of(System.getenv("CLUSTER"), leader, "pid")).trim();
    ProcessHandle.of(Long.parseLong(pid)).orElseThrow().destroyForcibly();
    var again = rm.allocate(asking(0, 3));
    check(again.getResponseId(), 1);
    check(again.getAllocatedContainers(), first.getAllocatedContainers());
    check(again.getNMTokens(), first.getNMTokens());
    await(() -> used(app) == 3);
    check(rm.allocate(asking(1, 1)).getAllocatedContainers().size(), 1);
    check(used(app), 3);
    refused("InvalidApplicationMasterRequest", () -> rm.allocate(asking(0, 0)));
  }

  static AllocateRequest asking(int response, int count) {
    return AllocateRequest.newInstance(response, 0, List.of(ResourceRequest.newInstance(PRIORITY, "*", SMALL, count)), List.of(), null);
  }

  static void containers() throws Exception {
    var m = new Master(unmanaged("containers"));
    var got = m.get(5);
    var script = Files.writeString(WORK.resolve("tool.sh"), "#!/bin/sh\necho \"$GREETING from $CONTAINER_ID\"; exit 7");
    var failing = launch("./bin/tool 1> <LOG_DIR>/stdout", Map.of("bin/tool", file("file", script)));
    failing.setEnvironment(Map.of("GREETING", "{{WORD}}<CPS>$NM_HOST", "WORD", "hello"));
    m.nm.startContainer(got.get(0), failing);
    m.nm.startContainer(got.get(1), launch("sleep 600", Map.of()));
    m.nm.startContainer(got.get(2), launch("true", Map.of("absent", file("file", WORK.resolve("absent")))));
    m.nm.startContainer(got.get(3), launch("true", Map.of()));
    m.rm.releaseAssignedContainer(got.get(4).getId());
    refused("RpcNoSuchMethod", () -> m.nm.restartContainer(got.get(1).getId()));
    check(m.nm.getContainerStatus(got.get(1).getId(), got.get(1).getNodeId()).getState(), ContainerState.RUNNING);
    m.nm.stopContainer(got.get(1).getId(), got.get(1).getNodeId());
    m.until(() -> m.ended.size() == 5);
    check(got.stream().map(c -> m.ended.get(c.getId()).getExitStatus()).toList(), List.of(7, -105, 1, 0, -100));
    contains(m.ended.get(got.get(2).getId()).getDiagnostics(), "every node shares");
    contains(bobbin("app logs " + m.app), "hello:" + got.get(0).getNodeId().getHost() + " from " + got.get(0).getId());
  }

  static void places() throws Exception {
    var m = new Master(unmanaged("places"));
    var hosts = yarn.getNodeReports().stream().map(node -> node.getNodeId().getHost()).toList();
    m.rm.updateBlacklist(hosts.subList(0, 1), null);
    for (var c : m.get(3)) check(c.getNodeId().getHost(), hosts.get(1));
    m.rm.updateBlacklist(null, hosts.subList(0, 1));
    // The other node is now the emptier.
    m.add(new ContainerRequest(SMALL, new String[] {hosts.get(1)}, null, Priority.newInstance(2), false));
    m.until(() -> m.granted.size() == 4);
    check(m.granted.get(3).getNodeId().getHost(), hosts.get(1));
    check(m.granted.get(3).getPriority().getPriority(), 2);

    bobbin("node drain agent-2 --deadline 10m --no-wait");
    var warned = m.beat();
    check(warned.getPreemptionMessage().getStrictContract().getContainers().size(), 4);
    check(warned.getUpdatedNodes().get(0).getNodeState(), NodeState.DECOMMISSIONING);
    bobbin("node drain agent-2 --deadline 0s");
    m.until(() -> m.ended.size() == 4);
    bobbin("node drain agent-2 --cancel");
    for (var status : m.ended.values()) check(status.getExitStatus(), ContainerExitStatus.PREEMPTED);
  }

  /** The managed master is a script that hands over its token, so this JVM can act for it. */
  static void attempts(boolean keep) throws Exception {
    var dir = Files.createTempDirectory(WORK, "attempts");
    var submission = managed("attempts", launch("cd " + dir + "; test -f $HADOOP_CONF_DIR/yarn-site.xml && cp $HADOOP_TOKEN_FILE_LOCATION new && mv new token;"
        + " until rm stop; do sleep 0.2; done 2>/dev/null", Map.of()));
    submission.setKeepContainersAcrossApplicationAttempts(keep);
    var app = yarn.submitApplication(submission);
    Callable<Master> next = () -> {
      await(() -> Files.exists(dir.resolve("token")));
      var token = tokenIn(dir.resolve("token"));
      Files.delete(dir.resolve("token"));
      return new Master(app, token);
    };
    var first = next.call();
    var worker = first.get(2).get(0);
    first.nm.startContainer(worker, launch("sleep 600", Map.of()));
    Files.createFile(dir.resolve("stop"));

    var second = next.call();
    refused("ApplicationAttemptNotFound", first::beat);
    check(second.registered.getContainersFromPreviousAttempts().stream().map(Container::getId).toList(), keep ? List.of(worker.getId()) : List.of());
    await(() -> used(app) == (keep ? 2 : 1));
    check(second.get(1).get(0).getId().getApplicationAttemptId().getAttemptId(), 2);
    check(second.ended.containsKey(worker.getId()), false);
    check(yarn.getApplicationAttempts(app).size(), 2);
    contains(command(new ApplicationCLI(), "applicationattempt -list " + app), "_000002");
    contains(command(new ApplicationCLI(), "container -list " + yarn.getApplicationReport(app).getCurrentApplicationAttemptId()), "RUNNING");

    Files.createFile(dir.resolve("stop"));
    await(() -> yarn.getApplicationReport(app).getYarnApplicationState() == YarnApplicationState.FAILED);
    contains(yarn.getApplicationReport(app).getDiagnostics(), "no attempts left", "bobbin app logs --task master app-" + app.getId());
  }

  static void commands() throws Exception {
    var m = new Master(unmanaged("listed"));
    contains(command(new ApplicationCLI(), "application -list"), m.app.toString(), "listed", "RUNNING", "http://master/ui");
    check(command(new ApplicationCLI(), "application -list -appTypes SPARK").contains("listed"), false);
    contains(command(new ApplicationCLI(), "application -status " + m.app), "Queue : root.default", "State : RUNNING");
    contains(bobbin("app list"), "http://master/ui");
    var node = yarn.getNodeReports().get(0).getNodeId().toString();
    contains(command(new NodeCLI(), "-list"), "Total Nodes:2", node);
    contains(command(new NodeCLI(), "-status " + node), "Memory-Capacity : 8192MB", "CPU-Capacity : 4 vcores");
    contains(command(new QueueCLI(), "-status etl"), "root.prod.etl", "Capacity : 50.00%");
    contains(command(new QueueCLI(), "-list all"), "root.default", "root.prod.etl");
    command(new ApplicationCLI(), "application -movetoqueue " + m.app + " -queue etl");
    contains(command(new ApplicationCLI(), "application -kill " + m.app), "Killing application");
    contains(command(new ApplicationCLI(), "application -list -appStates KILLED"), m.app.toString(), "root.prod.etl");
    refused("killed by admin", m::beat);
  }

  static void refusals() throws Exception {
    var submission = managed("refused", launch("true", Map.of()));
    submission.setQueue("nowhere");
    refused("unknown queue", () -> yarn.submitApplication(submission));
    submission.setQueue("default");
    submission.setResource(Resource.newInstance(100_000, 1));
    refused("fits no node", () -> yarn.submitApplication(submission));
    refused("every node shares", () -> yarn.submitApplication(managed("hdfs", launch("true", Map.of("a", file("hdfs", WORK))))));
    refused("inside the container's directory", () -> yarn.submitApplication(managed("escape", launch("true", Map.of("../a", file("file", WORK))))));
    refused("ApplicationNotFound", () -> yarn.getApplicationReport(ApplicationId.newInstance(10_000, 1)));
    refused("does not support getNewReservation", () -> yarn.createReservation());
    var m = new Master(unmanaged("large"));
    m.add(new ContainerRequest(Resource.newInstance(256, 64), null, null, PRIORITY));
    refused("InvalidResourceRequest", m::beat);

    var twice = managed("twice", launch("sleep 600", Map.of()));
    int before = yarn.getApplications().size();
    for (int i = 0; i < 2; i++) yarn.submitApplication(twice);
    check(yarn.getApplications().size(), before + 1);
  }

  static void tokens() throws Exception {
    refused("bobbin yarn env", () -> as(null, () -> client(conf).getApplications()));
    var good = tokenIn(Path.of(System.getenv("HADOOP_TOKEN_FILE_LOCATION")));
    refused("password is wrong", () -> as(new Token<>(good.getIdentifier(), new byte[32], good.getKind(), good.getService()), () -> client(conf).getApplications()));
    var forged = good.getIdentifier().clone();
    forged[forged.length - 5] ^= 1;
    refused("not this cluster's", () -> as(new Token<>(forged, good.getPassword(), good.getKind(), good.getService()), () -> client(conf).getApplications()));
    var plain = new YarnConfiguration(conf);
    plain.set("hadoop.rpc.protection", "authentication");
    plain.setInt("yarn.client.failover-max-attempts", 1);
    refused("protection", () -> as(good, () -> client(plain).getApplications()));

    Master mine = new Master(unmanaged("mine")), other = new Master(unmanaged("other"));
    var token = masterToken(other.app);
    refused("needs a token of kind", () -> as(new Token<>(token.getIdentifier(), token.getPassword(), good.getKind(), good.getService()), () -> client(conf).getApplications()));
    var container = mine.get(1).get(0);
    other.get(4); // and with those a token for each node
    refused("not one that was granted", () -> other.nm.startContainer(container, launch("true", Map.of())));
    refused("has no container", () -> other.nm.getContainerStatus(container.getId(), container.getNodeId()));
    other.rm.releaseAssignedContainer(container.getId());
    refused("InvalidContainerRelease", other::beat);
    check(used(mine.app), 1);
  }

  static void users() throws Exception {
    bobbin("user add ann --out ann.yaml");
    bobbin("yarn env --config ann.yaml --dir ann");
    var ann = as(tokenIn(WORK.resolve("ann/token")), () -> client(conf));
    var secret = unmanaged("secret");
    var seen = ann.getApplicationReport(secret);
    check(Arrays.asList(seen.getUser(), seen.getName(), seen.getAMRMToken()), Arrays.asList("admin", "N/A", null));
    refused("may not", () -> ann.killApplication(secret));
    // This is past a user's rate of calls, which must slow them and no more.
    for (int i = 0; i < 3500; i++) refused("ApplicationNotFound", () -> ann.getApplicationReport(ApplicationId.newInstance(10_000, 1)));

    var submission = ann.createApplication().getApplicationSubmissionContext();
    submission.setUnmanagedAM(true);
    submission.setQueue("etl");
    refused("ann may not submit", () -> ann.submitApplication(submission));
    submission.setQueue("default");
    refused("ask for a new one", () -> yarn.submitApplication(submission));
    var app = ann.submitApplication(submission);
    var m = new Master(app, ann.getAMRMToken(app));
    bobbin("user revoke ann --keep-apps");
    refused("revoked", ann::getApplications);
    refused("revoked", m::beat);
  }

  static void expiry() throws Exception {
    bobbin("user add eve --out eve.yaml");
    bobbin("yarn env --config eve.yaml --dir eve");
    var current = as(tokenIn(WORK.resolve("eve/token")), () -> client(conf));
    var submission = current.createApplication().getApplicationSubmissionContext();
    submission.setUnmanagedAM(true);
    var app = current.submitApplication(submission);
    var m = new Master(app, current.getAMRMToken(app));

    bobbin("yarn env --config eve.yaml --dir eve --lifetime 1s");
    var expired = as(tokenIn(WORK.resolve("eve/token")), () -> client(conf));
    await(() -> {
      try {
        return expired.getApplications() == null;
      } catch (IOException e) {
        return true;
      }
    });
    refused("the YARN token of eve expired at", expired::createApplication);
    refused("run `bobbin yarn env`", () -> expired.getApplicationReport(unmanaged("another user's")));

    // These are the calls that spark-submit and a client-mode driver make.
    var container = m.get(1).get(0);
    var report = expired.getApplicationReport(app);
    check(Arrays.asList(report.getYarnApplicationState(), report.getAMRMToken()), Arrays.asList(YarnApplicationState.RUNNING, null));
    expired.getApplicationAttemptReport(report.getCurrentApplicationAttemptId());
    expired.getContainerReport(container.getId());
    expired.killApplication(app);
    check(expired.getApplicationReport(app).getYarnApplicationState(), YarnApplicationState.KILLED);
  }

  /** A master on the stock clients, which takes back a request for each grant. */
  static class Master {
    final ApplicationId app;
    final AMRMClient<ContainerRequest> rm = AMRMClient.createAMRMClient();
    final NMClient nm = NMClient.createNMClient();
    final RegisterApplicationMasterResponse registered;
    final Deque<ContainerRequest> waiting = new ArrayDeque<>();
    final List<Container> granted = new ArrayList<>();
    final Map<ContainerId, ContainerStatus> ended = new HashMap<>();

    Master(ApplicationId app) throws Exception { this(app, masterToken(app)); }

    Master(ApplicationId app, Token<?> token) throws Exception {
      this.app = app;
      rm.setNMTokenCache(new NMTokenCache());
      nm.setNMTokenCache(rm.getNMTokenCache());
      registered = as(token, () -> {
        for (var service : List.of(rm, nm)) {
          service.init(conf);
          service.start();
        }
        return rm.registerApplicationMaster("master", 1, "http://master/ui");
      });
    }

    void add(ContainerRequest request) {
      waiting.add(request);
      rm.addContainerRequest(request);
    }

    void ask(int count) {
      for (int i = 0; i < count; i++) add(new ContainerRequest(SMALL, null, null, PRIORITY));
    }

    AllocateResponse beat() throws Exception {
      var response = rm.allocate(0.5f);
      for (var container : response.getAllocatedContainers()) {
        granted.add(container);
        if (!waiting.isEmpty()) rm.removeContainerRequest(waiting.remove());
      }
      for (var status : response.getCompletedContainersStatuses()) ended.put(status.getContainerId(), status);
      return response;
    }

    void until(Callable<Boolean> done) throws Exception { await(() -> beat() != null && done.call()); }

    List<Container> get(int count) throws Exception {
      int before = granted.size();
      ask(count);
      until(waiting::isEmpty);
      return List.copyOf(granted.subList(before, granted.size()));
    }
  }

  static YarnClient client(YarnConfiguration conf) {
    var client = YarnClient.createYarnClient();
    client.init(conf);
    client.start();
    return client;
  }

  static ApplicationSubmissionContext managed(String name, ContainerLaunchContext master) throws Exception {
    var submission = yarn.createApplication().getApplicationSubmissionContext();
    submission.setApplicationName(name);
    submission.setResource(SMALL);
    submission.setAMContainerSpec(master);
    return submission;
  }

  static ApplicationId unmanaged(String name) throws Exception {
    var submission = managed(name, null);
    submission.setUnmanagedAM(true);
    return yarn.submitApplication(submission);
  }

  static ContainerLaunchContext launch(String command, Map<String, LocalResource> files) {
    return ContainerLaunchContext.newInstance(files, Map.of(), List.of(command), null, null, null);
  }

  static LocalResource file(String scheme, Path path) {
    return LocalResource.newInstance(URL.newInstance(scheme, null, -1, path.toString()), LocalResourceType.FILE,
        LocalResourceVisibility.APPLICATION, path.toFile().length(), path.toFile().lastModified());
  }

  static Token<?> masterToken(ApplicationId app) throws Exception { return yarn.getAMRMToken(app); }

  static Token<?> tokenIn(Path file) throws Exception {
    var tokens = Credentials.readTokenStorageFile(file.toFile(), conf).getAllTokens();
    check(tokens.size(), 1);
    return tokens.iterator().next();
  }

  static <T> T as(Token<?> token, PrivilegedExceptionAction<T> action) throws Exception {
    var user = UserGroupInformation.createRemoteUser("anyone");
    if (token != null) user.addToken(new Text("token"), token);
    return user.doAs(action);
  }

  static int used(ApplicationId app) throws Exception {
    return yarn.getApplicationReport(app).getApplicationResourceUsageReport().getNumUsedContainers();
  }

  static String command(YarnCLI cli, String line) throws Exception {
    var output = new ByteArrayOutputStream();
    cli.setSysOutPrintStream(new PrintStream(output));
    cli.setSysErrPrintStream(new PrintStream(output));
    int status = ToolRunner.run(cli, line.split(" "));
    if (status != 0) throw new AssertionError(line + ": " + output);
    return output.toString();
  }

  static String bobbin(String line) throws Exception {
    var process = new ProcessBuilder(("bobbin " + line).split(" ")).redirectErrorStream(true).start();
    var output = new String(process.getInputStream().readAllBytes());
    if (process.waitFor() != 0) throw new AssertionError("bobbin " + line + ": " + output);
    return output;
  }

  static void await(Callable<Boolean> done) throws Exception {
    for (long deadline = System.nanoTime() + 120_000_000_000L; !done.call(); Thread.sleep(50)) {
      if (System.nanoTime() > deadline) throw new AssertionError("timed out");
    }
  }

  static void check(Object got, Object want) {
    if (!Objects.equals(got, want)) throw new AssertionError("got " + got + ", want " + want);
  }

  static void contains(String text, String... parts) {
    for (var part : parts) if (!text.contains(part)) throw new AssertionError("no " + part + " in: " + text);
  }

  static void refused(String cause, Action action) {
    try {
      action.run();
    } catch (Exception e) {
      var trace = new StringWriter();
      e.printStackTrace(new PrintWriter(trace));
      contains(trace.toString(), cause);
      return;
    }
    throw new AssertionError("it was not refused with " + cause);
  }
}

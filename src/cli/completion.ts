import { Argument, type Command, type CommandUnknownOpts } from "@commander-js/extra-typings";
import { print } from "./output.ts";

/** Each shell asks keeladm at every Tab, so a script that was saved never goes out of date. With no answer, it offers files. */
const scripts = {
  bash: `_keeladm() { mapfile -t COMPREPLY < <(keeladm complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}"); }
complete -o default -F _keeladm keeladm`,
  zsh: `_keeladm() { compadd -- \${(f)"$(keeladm complete -- "\${(@)words[2,CURRENT]}")"} || _files }
compdef _keeladm keeladm`,
  fish: `complete -c keeladm -a '(keeladm complete -- (commandline -opc)[2..] (commandline -ct))'`,
};

/** What the last of `words` may become. */
function completions(program: CommandUnknownOpts, words: readonly string[]): string[] {
  const [before, last = ""] = [words.slice(0, -1), words.at(-1)];
  const command = before.reduce(
    (parent, word) => parent.commands.find((each) => each.name() === word) ?? parent,
    program,
  );
  const help = command.createHelp();
  const options = help.visibleOptions(command);
  const waiting = options.find(({ long, short, required }) => required && [long, short].includes(before.at(-1) ?? ""));
  const candidates = waiting
    ? (waiting.argChoices ?? [])
    : last.startsWith("-")
      ? options.flatMap(({ long }) => long ?? [])
      : [
          ...help.visibleCommands(command).map((each) => each.name()),
          ...(command.registeredArguments[0]?.argChoices ?? []),
        ];
  return candidates.filter((candidate) => candidate.startsWith(last));
}

export function addCompletionCommands(program: Command): void {
  program.commandsGroup("Your shell:");
  program
    .command("completion")
    .description("print a script that completes commands and flags")
    .addArgument(new Argument("<shell>").choices(["bash", "zsh", "fish"] as const))
    .action((shell) => print(scripts[shell]));
  program
    .command("complete", { hidden: true })
    .argument("[words...]")
    .action((words) => completions(program, words).forEach((word) => print(word)));
}

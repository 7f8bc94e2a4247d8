// Finds yurtctl's command lines in TypeScript: in strings, and in calls that join their words.
import ts from 'typescript';
import { HOLE, linesInProse, namelessLines } from './text.js';

/** Each list of words that an expression may stand for. */
type Choices = string[][];

const product = (parts: Choices[]): Choices =>
  parts.reduce((lines, choices) => lines.flatMap((line) => choices.map((words) => [...line, ...words])), [[]]);

function nodesOf(root: ts.Node): ts.Node[] {
  const nodes = [root];
  for (const node of nodes) ts.forEachChild(node, (child) => void nodes.push(child));
  return nodes;
}

function declarationOf(name: ts.Identifier): ts.ParameterDeclaration | ts.VariableDeclaration | undefined {
  for (let scope: ts.Node | undefined = name.parent; scope; scope = scope.parent) {
    const statements = ts.isBlock(scope) || ts.isSourceFile(scope) ? scope.statements : [];
    const declared = ts.isFunctionLike(scope)
      ? scope.parameters
      : statements.filter(ts.isVariableStatement).flatMap(({ declarationList }) => declarationList.declarations);
    const found = declared.find((declaration) => declaration.name.getText() === name.text);
    if (found) return found;
  }
  return undefined;
}

export function linesInSources(sources: Record<string, string>): Record<string, string[][]> {
  const files = Object.entries(sources).map(([path, text]) =>
    ts.createSourceFile(path, text, ts.ScriptTarget.Latest, true),
  );
  const calls = files.flatMap(nodesOf).filter(ts.isCallExpression);

  /** What the callers of a named function pass for this parameter. */
  function passedFor(parameter: ts.ParameterDeclaration, depth: number): Choices {
    const owner = parameter.parent;
    const named = ts.isVariableDeclaration(owner.parent) ? owner.parent : owner;
    const isExported = ts.getCombinedModifierFlags(named) & ts.ModifierFlags.Export;
    const index = owner.parameters.indexOf(parameter);
    return calls
      .filter(({ expression }) => ts.isIdentifier(expression) && expression.text === named.name?.getText())
      .filter(({ expression }) => {
        const local = declarationOf(expression as ts.Identifier);
        return local ? local === named : isExported || expression.getSourceFile() === named.getSourceFile();
      })
      .flatMap((call) => wordsOf(call.arguments.slice(index, parameter.dotDotDotToken ? undefined : index + 1), depth));
  }

  const wordsOf = (nodes: readonly ts.Node[], depth: number): Choices =>
    product(nodes.map((node) => choicesOf(node, depth)));
  const textsOf = (parts: Choices[]): Choices => product(parts).map((words) => [words.join('')]);

  /** `depth` is how many more names may be followed. */
  function choicesOf(node: ts.Node, depth: number): Choices {
    if (ts.isStringLiteralLike(node)) return [[node.text]];
    if (/^(\w+\.)?programName$/.test(node.getText())) return [['yurtctl']];
    if (ts.isParenthesizedExpression(node) || ts.isAsExpression(node)) return choicesOf(node.expression, depth);
    if (ts.isConditionalExpression(node)) return [node.whenTrue, node.whenFalse].flatMap((it) => choicesOf(it, depth));
    if (ts.isArrayLiteralExpression(node)) return wordsOf(node.elements, depth);
    if (ts.isSpreadElement(node))
      return choicesOf(node.expression, depth).map((words) => (words.join() === HOLE ? [] : words));
    if (ts.isBinaryExpression(node) && node.operatorToken.kind === ts.SyntaxKind.PlusToken)
      return textsOf([choicesOf(node.left, depth), choicesOf(node.right, depth)]);
    if (ts.isTemplateExpression(node)) {
      const spans = node.templateSpans.flatMap((span) => [choicesOf(span.expression, depth), [[span.literal.text]]]);
      return textsOf([[[node.head.text]], ...spans]);
    }
    const declaration = depth > 0 && ts.isIdentifier(node) ? declarationOf(node) : undefined;
    const choices = !declaration
      ? []
      : ts.isParameter(declaration)
        ? passedFor(declaration, depth - 1)
        : declaration.initializer
          ? choicesOf(declaration.initializer, depth - 1)
          : [];
    return choices.length > 0
      ? [...new Map(choices.map((words) => [JSON.stringify(words), words])).values()]
      : [[HOLE]];
  }

  function linesAt(node: ts.Node): string[][] {
    if (ts.isCallExpression(node)) {
      const [callee, [first, ...rest]] = [node.expression.getText(), node.arguments];
      if (callee === 'yurtctlLine') return wordsOf(node.arguments, 4);
      const isOurs = callee === 'shellLine' && first && choicesOf(first, 0).join() === 'yurtctl';
      return isOurs ? wordsOf(rest, 4) : [];
    }
    const isText = (it: ts.Node) =>
      ts.isStringLiteralLike(it) ||
      ts.isTemplateExpression(it) ||
      (ts.isBinaryExpression(it) && it.operatorToken.kind === ts.SyntaxKind.PlusToken);
    if (!isText(node) || isText(node.parent) || !/`|yurtctl|programName/.test(node.getText().slice(1, -1))) return [];
    return choicesOf(node, 1).flatMap(([text]) => [...linesInProse(text), ...namelessLines(text)]);
  }

  return Object.fromEntries(files.map((file) => [file.fileName, nodesOf(file).flatMap(linesAt)]));
}

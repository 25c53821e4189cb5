// The certificate library throws unless the polyfill is loaded first. The bundler keeps that order only for a module that
// all users go through, and it would pass over one that merely exports the library's names again.
import "reflect-metadata/lite";
import * as library from "@peculiar/x509";

export const x509: typeof library = library;

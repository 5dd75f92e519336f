//===- Groups.td - Ops that hold a group of other ops ---------------------===//

#ifndef QOPT_SUPPORT_GROUPS_TD
#define QOPT_SUPPORT_GROUPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"

def Qopt_OpGroup : NativeOpTrait<"OpGroup"> {
  let cppNamespace = "::mlir::qopt";
}

// `yield` names the class of the terminator.
class Qopt_GroupTraits<string yield> : TraitList<[
    SingleBlockImplicitTerminator<yield>, NoRegionArguments,
    RecursiveMemoryEffects, Qopt_OpGroup]>;

#endif // QOPT_SUPPORT_GROUPS_TD
